use 5.032;
use warnings;
use Test::More;
use Devel::Stratrace;

sub refuses {
    my ($code, $message) = @_;
    return like eval { $code->(); 'no error' } // $@, $message, "refused: $message";
}

my $app   = Devel::Stratrace::Provider->new(myapp => 'query-start' => [qw(string integer)], idle => []);
my $start = $app->probe('query-start');
is $start->name, 'myapp:query-start', 'a probe knows its name';
ok !$start->enabled, 'no one is listening';
is_deeply [ map { $start->fire(@{$_}) } [ 'a', 1 ], [ 2, '-3' ], [ q{}, 4.0 ], [ 'z', '9223372036854775807' ] ], [],
  'numbers and strings convert';

refuses sub { $start->fire('a') },                     qr/takes 2 arguments, not 1/;
refuses sub { $start->fire(undef, 1) },                qr/argument 1 of probe myapp:query-start must be a string/;
refuses sub { $start->fire([], 1) },                   qr/must be a string/;
refuses sub { $start->fire('a', $_) },                 qr/argument 2 .* integer/ for 'many', 1.5, ~0, undef;
refuses sub { Devel::Stratrace::Probe::fire($app) },   qr/needs an object of its own class/;
refuses sub { $app->probe('absent') },                 qr/has no probe absent/;
refuses sub { ref($app)->new('a b', x => []) },        qr/provider name 'a b'/;
refuses sub { ref($app)->new('app', x => ['float']) }, qr/needs a list of 'integer' and 'string'/;
refuses sub { ref($app)->new('app', x => [ ('string') x 13 ]) }, qr/the limit is 12/;

done_testing;
