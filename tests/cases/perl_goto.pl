# `goto &sub` ends one frame and opens its sibling, in Perl or in XS.
# : main::run
# :   main::hop *2 (replaced)
# :   main::hop
# :   main::tidy (replaced)
# :     Guard::DESTROY
# :   main::landing
# :   main::into_xs (replaced)
# :   List::Util::first
# :     main::is_even *2
# :   main::into_croak (replaced)
# :   POSIX::strtol (unwound)
# :   main::nowhere (unwound)
# :   main::by_label
use strict;
use warnings;
use List::Util ();
use POSIX      ();

sub Guard::DESTROY { return print "gone\n" }
sub hop            { return 'down' if !$_[0]; @_ = ( $_[0] - 1 ); goto &hop }
sub landing        { return ( caller 1 )[3] }
sub is_even        { return $_ % 2 == 0 }
sub tidy           { my $guard = bless [], 'Guard'; for (1) { goto &landing } }
sub into_xs        { unshift @_, \&is_even; goto &List::Util::first }
sub into_croak     { goto &POSIX::strtol }
sub nowhere        { goto &not_defined }
sub by_label       { my $label = 'OUT'; goto $label; OUT: return 'out' }

sub run {
    print hop(2), tidy(), into_xs( 1, 2, 3 ), "\n";
    eval { into_croak(); 1 } or print $@;
    eval { nowhere();    1 } or print $@;
    print by_label(), "\n";
    return;
}
run();
