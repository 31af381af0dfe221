# Subs that Perl or C calls: comparators, MULTICALL blocks, overloading, tie and signal handlers.
# : main::run
# :   main::ascending
# :   main::prototyped
# :   List::Util::min
# :   main::refuses (unwound)
# :   List::Util::any
# :     main::catches *2
# :       main::inner (unwound)
# :   Money::plus
# :   Box::TIEHASH
# :   Box::STORE
# :   main::on_signal
## no critic (ProhibitSubroutinePrototypes, RequireFilenameMatchesPackage)
use strict;
use warnings;
use List::Util ();

package Money {
    use overload '+' => \&plus;
    sub plus { return 3 }
}
sub Box::TIEHASH { return bless {}, shift }
sub Box::STORE   { return }

sub ascending       { return $a <=> $b }
sub prototyped ($$) { my ( $x, $y ) = @_; return $y <=> $x }
sub refuses         { die "no order\n" }
sub inner           { die "inner\n" }
sub on_signal       { print "signalled\n"; return }

sub catches {
    return 0 if $_ == 1;
    return eval { inner(); 0 } // 1;
}

sub run {
    print sort( ascending 2, 1 ), sort( prototyped 1, 2 ), sort( List::Util::min 1, 2 ), "\n";
    eval { my @sorted = sort refuses 1, 2; 1 } or print $@;
    print &List::Util::any( \&catches, 1, 2, 3 ), bless( [], 'Money' ) + 1, "\n";
    tie my %box, 'Box';
    $box{key} = 1;
    local $SIG{USR1} = \&on_signal;
    kill USR1 => $$;
    return;
}
run();
