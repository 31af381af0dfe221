# fork, a shell in between, a daemon that closes every descriptor, an empty environment and a sudden death.
# : main::parent
# :   main::spawn *2
# :   main::through_shell
# : ---
# :     main::daemonise (open)
# : ---
# :       main::daemon (open)
# : ---
# : main::reborn
# : ---
# :     main::doomed (open)
# : ---
# : main::reborn
# = path perl:main::daemon > native:execve > syscall:execve
use strict;
use warnings;
use Cwd   ();
use POSIX ();

my $self = Cwd::abs_path($0);
STDOUT->autoflush;

sub reborn { print "$ARGV[0]: ", join( ',', grep { /PRELOAD|STRATRACE/ } keys %ENV ), "\n"; return }
sub doomed { kill KILL => $$; return }

sub daemon {
    chdir '/' or die $!;
    POSIX::close($_) for 0, 2 .. 255;
    %ENV = ();
    exec $^X, $self, 'daemon' or die $!;
}

sub daemonise {
    POSIX::setsid();
    daemon() if !fork;
    POSIX::_exit(0);
}

sub spawn {
    my ($body) = @_;
    my $pid = open my $from, '-|';
    $body->() if !$pid;
    print <$from>;
    close $from;
    print "status $?\n";
    return;
}
sub through_shell { return system "true; env -i '$^X' '$self' shell; exit 3" }

sub parent {
    spawn( \&daemonise );
    spawn( \&doomed );
    print through_shell() >> 8, "\n";
    return;
}
@ARGV ? reborn() : parent();
