# For each line of input, prints the longest gap in half a second of reading the clock, or the time of some calls.
use strict;
use warnings;
use Time::HiRes qw(time);

sub leaf { return }

sub longest_gap {
    my ($longest, $last, $end) = (0, time, time + 0.5);
    while ((my $now = time) < $end) {
        $longest = $now - $last if $now - $last > $longest;
        $last = $now;
    }
    return $longest;
}

sub lap {
    my $start = time;
    leaf() for 1 .. 200_000;
    return time - $start;
}

STDOUT->autoflush(1);
while (my $line = <>) {
    print $line =~ /gap/ ? longest_gap() : lap(), "\n";
}
