package Devel::Stratrace;

use 5.032;
use warnings;
use Carp qw(croak);
use Exporter ();
use XSLoader ();

our $VERSION   = 'v0.1.0';
our @EXPORT_OK = qw(record span);

XSLoader::load(__PACKAGE__, $VERSION);
require Devel::Stratrace::Provider;

sub import {
    my ($class, @names) = @_;
    require Devel::Stratrace::Probes if grep { $_ eq 'probes' } @names;
    @_ = ($class, grep { $_ ne 'probes' } @names);
    goto &Exporter::import;
}

sub record {
    my ($file, @options) = @_;
    my $code = ref $options[-1] eq 'CODE' ? pop @options : undef;
    croak 'a recording needs a file' if !defined $file;
    croak 'a recording needs a block, or its guard must be kept' if !$code && !defined wantarray;
    my ($error, $guard) = _start_region(map {"$_"} $file, @options);
    croak $error if $error;
    return $guard if !$code;
    my @results = wantarray ? $code->() : scalar $code->();
    $guard->stop;
    return wantarray ? @results : $results[0];
}

# A guard belongs to the thread that made it.
sub Devel::Stratrace::Recording::CLONE_SKIP { return 1 }
sub Devel::Stratrace::Span::CLONE_SKIP      { return 1 }

1;

__END__

=head1 NAME

Devel::Stratrace - trace a Perl program through libc into the kernel, and give it USDT probes

=head1 SYNOPSIS

    stratrace run perl app.pl                   # trace it
    perl -MDevel::Stratrace=probes app.pl       # give it call probes for bpftrace, perf and gdb

    use Devel::Stratrace qw(record span);

    record 'out.trace' => sub {
        span 'load the catalogue' => sub { load() };
    };

=head1 DESCRIPTION

This distribution installs the C<stratrace> command, its adapter for this very perl, and this library. It needs Linux
on x86-64. Loading the module starts no thread and changes nothing in the interpreter.

L<Devel::Stratrace::Provider> declares USDT probes of your own.

=head1 FUNCTIONS

Both are exported on request. Given a code reference, each calls it in the caller's context and returns what it returns.
Without one, each returns a guard, which ends the span or the recording as it is destroyed.

=head2 span(NAME [, CODE])

Shows in a trace as a frame called NAME. It does next to nothing when no tracer is listening.

=head2 record(FILE [, OPTION, ...] [, CODE])

Records this process into FILE, which C<stratrace show FILE> reads. The options are those of C<stratrace record>. Dies
if the tracer cannot start or cannot write the file. A guard can only warn of that as it is destroyed, but its C<stop>
method dies.

=head2 Devel::Stratrace::command()

The path of the tracer.

=head1 CALL PROBES

    use Devel::Stratrace 'probes';

This gives the interpreter these USDT probes. They cost next to nothing until a tracer listens.

    perl:sub__entry, perl:sub__return                            name, file, line, package
    perl_dtrace:function__entry, perl_dtrace:function__return    name, file, line

=head1 SEE ALSO

The manual, which is installed under F<share/doc/stratrace> beside the tracer's F<bin> folder.

=head1 LICENSE

The MIT licence.

=cut
