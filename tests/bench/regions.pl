# As regions.py.
use strict;
use warnings;
use Devel::Stratrace;
use Time::HiRes qw(time);

my ($kind, $count) = @ARGV;
my $region = Devel::Stratrace->can($kind);
STDOUT->autoflush;
print "ready\n";
readline STDIN;
my $start = time;
$region->('region', sub { }) for 1 .. $count;
print +(time - $start) * 1e9 / $count, "\n";
