# Subs that are left without returning. Cleanup runs in the frame that owns it.
# : main::catcher
# :   main::holder (unwound)
# :     main::thrower (unwound)
# :       main::on_die
# :     Guard::DESTROY
# :   main::after
# :   POSIX::strtol (unwound)
# :   main::after
# :   main::skipper (unwound)
# :     main::deeper (unwound)
# :   main::jumper (unwound)
# :   main::quiet_return
# :     Noisy::DESTROY (unwound)
# :   main::tied_die (unwound)
# :     main::reads_tied (unwound)
# :       Bomb::FETCH (unwound)
# : main::leave_process (unwound)
# :   Guard::DESTROY
# : main::END
# :   main::after
use strict;
use warnings;
no warnings qw(exiting misc);
use POSIX ();

sub Guard::DESTROY  { print "cleaned\n"; return }
sub Noisy::DESTROY  { die "ignored\n" }
sub Bomb::TIESCALAR { return bless [], shift }
sub Bomb::FETCH     { die "fetch\n" }
sub after           { return }
sub on_die          { return }
sub thrower         { local $SIG{__DIE__} = \&on_die; die "thrown\n" }
sub holder          { my $guard = bless [], 'Guard'; return thrower() }
sub deeper          { next ROUND }
sub skipper         { return deeper() }
sub jumper          { goto LANDING }
sub quiet_return    { my $noisy = bless [], 'Noisy'; return 1 if $noisy; return 0 }
sub reads_tied      { tie my $bomb, 'Bomb'; my $copy = $bomb; return }
sub tied_die        { return 1 + reads_tied() }
sub leave_process   { my $guard = bless [], 'Guard'; exit 7 }

sub catcher {
    eval { holder(); 1 } or print $@;
    after();
    eval { POSIX::strtol(); 1 } or print "usage\n";
    after();
  ROUND: for (1) { skipper() }
    jumper();
  LANDING:
    quiet_return();
    eval { tied_die(); 1 } or print $@;
    return;
}
END { after() }
catcher();
leave_process();
