use 5.032;
use warnings;
use File::Temp qw(tempdir);
use Test::More;
use Devel::Stratrace qw(span);

is_deeply [ span list => sub { (1, 2, 3) } ], [ 1, 2, 3 ], 'a span returns what its block does';
is scalar(span context => sub { wantarray ? 'list' : 'scalar' }), 'scalar', 'and passes the context on';

my $trace   = tempdir(CLEANUP => 1) . '/flow';
my $program = <<'PERL';
my $probe = Devel::Stratrace::Provider->new(app => hit => [qw(string integer)])->probe('hit');
sub work { $probe->fire('text', 7) }
span outer => \&work;
PERL
is system(Devel::Stratrace::command(), qw(run --layers script --under outer -o),
    $trace, $^X, (map {"-I$_"} @INC), '-MDevel::Stratrace=span', '-e', $program), 0, 'the tracer runs';
open my $flow, '<', $trace or die "$trace: $!\n";
my $text = do { local $/ = undef; <$flow> };
close $flow;
like $text, qr/-> outer\n.*-> main::work.*\n.*app:hit\("text", 7\)\n/, 'it shows the span, the sub and the probe';

done_testing;
