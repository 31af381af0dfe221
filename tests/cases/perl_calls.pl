# Every ordinary way into a sub.
# : main::run
# :   Shape::new
# :   Shape::area *3
# :   main::plain *4
# :   main::__ANON__
# :   main::lexical
# :   List::Util::max *4
# :   main::slot
# :   main::early
# :   main::signed
# :   Ghost::AUTOLOAD *2
# :   main::given_name
# :   main::plain
# :   Shape::DESTROY
# = path perl:main::run > native:write > syscall:write
## no critic (ProhibitNoStrict, ProhibitSubroutinePrototypes, RequireFilenameMatchesPackage)
use v5.26;
use warnings;
use experimental 'signatures';
use List::Util ();
use Sub::Util  ();

package Shape {
    sub new     { return bless {}, shift }
    sub area    { return 4 }
    sub DESTROY { return print "gone\n" }
}

package Callable {
    use overload '&{}' => sub { print "converted\n"; \&List::Util::max };
}

sub Ghost::AUTOLOAD { return $Ghost::AUTOLOAD }
sub plain           { return 1 }
my $slot;
sub slot : lvalue { $slot }

sub early {
    for ( 1 .. 3 ) { return $_ if $_ == 2 }
    return 0;
}
sub signed ( $x, $y = 2 ) { return $x + $y }

sub run {
    my $shape  = Shape->new;
    my $method = 'area';
    say $shape->area, $shape->$method, Shape::area();
    plain();
    &plain;
    ( \&plain )->();
    { no strict 'refs'; &{'plain'}() }
    sub { 1 }->();
    my sub lexical { return 1 }
    lexical();
    say List::Util::max( 1, 2 ), List::Util->can('max')->(3), bless( [], 'Callable' )->( 4, 5 );
    { no strict 'refs'; say &{'List::Util::max'}(6) }
    slot() = 5;
    say early(), signed(1), Ghost::boo(), Ghost->boo;
    Sub::Util::set_subname( 'main::given_name', sub { 2 } )->();
    syswrite STDOUT, plain();
    return;
}
run();
