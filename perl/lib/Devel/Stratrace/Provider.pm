package Devel::Stratrace::Provider;

use 5.032;
use warnings;
use Carp qw(croak);
use Devel::Stratrace ();

my %LETTERS = (integer => 'i', string => 's');

sub new {
    my ($class, $name, @probes) = @_;
    croak 'a provider needs a name, and then a name and a list of types for each probe' if !defined $name || @probes % 2;
    my (@names, @declared);
    while (my ($probe, $types) = splice @probes, 0, 2) {
        $probe //= q{};
        if (ref $types ne 'ARRAY' || grep { !$LETTERS{ $_ // q{} } } @{$types}) {
            croak "probe $probe needs a list of 'integer' and 'string'";
        }
        push @names, $probe;
        push @declared, "$probe", join q{}, @LETTERS{ @{$types} };
    }
    my ($error, @loaded) = Devel::Stratrace::_load_provider("$name", @declared);
    croak $error if $error;
    my %probes;
    @probes{@names} = @loaded;
    return bless { name => $name, probes => \%probes }, $class;
}

sub name {
    my ($self) = @_;
    return $self->{name};
}

sub probe {
    my ($self, $name) = @_;
    return $self->{probes}{$name} // croak "provider $self->{name} has no probe $name";
}

1;

__END__

=head1 NAME

Devel::Stratrace::Provider - USDT probes declared at run time

=head1 SYNOPSIS

    my $app   = Devel::Stratrace::Provider->new(myapp => 'query-start' => [qw(string integer)], idle => []);
    my $start = $app->probe('query-start');
    $start->fire($sql, $id);
    $start->fire(describe($query), $id) if $start->enabled;

=head1 DESCRIPTION

Stratrace, bpftrace and gdb see a provider's probes from the moment it is made until the process ends, in forked
children and in every thread. It leaves no file behind, and keeps one descriptor open.

=head1 METHODS

=head2 new(NAME, PROBE => [TYPE, ...], ...)

Each probe has up to 12 arguments, of the types C<integer> and C<string>. Dies if a name or a type is wrong.

=head2 name

The provider's name.

=head2 probe(NAME)

One of its probes. Dies if there is none of that name.

=head1 METHODS OF A PROBE

=head2 fire(ARGUMENT, ...)

Reports a hit to whoever is listening. Dies if the number of arguments or a type is wrong, even when no one is.
An integer must fit in 64 bits with a sign. A string is passed as Perl stores it, up to its first NUL.

=head2 enabled

Whether any tracer is listening. Test it before computing costly arguments.

=head2 name

Such as C<myapp:query-start>.

=cut
