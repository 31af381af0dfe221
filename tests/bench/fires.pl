# As fires.py.
use strict;
use warnings;
use Devel::Stratrace;
use Time::HiRes qw(time);

sub Empty::fire { }    ## no critic (RequireFinalReturn)

my ($kind, $count) = @ARGV;
my $probe  = Devel::Stratrace::Provider->new(bench => hit => [qw(string integer)])->probe('hit');
my $target = $kind eq 'probe' ? $probe : bless {}, 'Empty';
STDOUT->autoflush;
print "ready\n";
readline STDIN;
my $start = time;
$target->fire('SELECT 1', $_) for 1 .. $count;
print +(time - $start) * 1e9 / $count, "\n";
