# Each thread has its own lane, and subs first met in one thread keep their names in another.
# = needs require threads
# : main::run
# :   main::step
# : ---
# : main::worker
# :   main::step *500
# : ---
# : main::worker
# :   main::step *500
# : ---
# : main::quitter (unwound)
use strict;
use warnings;
use threads;

sub step    { return 1 }
sub worker  { my $sum = 0; $sum += step() for 1 .. 500; return $sum }
sub quitter { threads->exit }

sub run {
    print $_->join // 'none', "\n" for map { scalar threads->create($_) } \&worker, \&worker, \&quitter;
    return step();
}
run();
