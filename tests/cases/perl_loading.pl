# `require` and `do` are frames that cover finding, compiling and running the file.
# : main::run
# :   require ./good.pl
# :     Good::BEGIN
# :       main::mark
# :     main::mark
# :   require ./missing.pl (unwound)
# :   require ./broken.pl (unwound)
# :   do ./dies.pl (unwound)
# :   do ./missing.pl
# :   Lazy::FETCH
# :     require ./late.pl
# :       main::mark
# :     main::mark
# :     do ./missing.pl
# :     main::mark
# :   main::mark
# = path perl:require ./good.pl > native:open > syscall:openat
## no critic (RequireBarewordIncludes)
use strict;
use warnings;

my %files = (
    good   => 'package Good; BEGIN { main::mark() } main::mark(); 1',
    broken => 'this is { not perl',
    dies   => 'die',
    late   => 'main::mark(); return 1 if 1; 0',
);
for my $name ( keys %files ) {
    open my $file, '>', "$name.pl" or die $!;
    print {$file} $files{$name};
    close $file or die $!;
}

sub mark            { return }
sub Lazy::TIESCALAR { return bless [], shift }
sub Lazy::FETCH     { require './late.pl'; mark(); do './missing.pl'; mark(); return 1 }

sub run {
    require './good.pl' for 1 .. 2;
    for my $path ( './missing.pl', './broken.pl' ) {
        eval { require $path; 1 } or print "cannot load $path\n";
    }
    do $_ for './dies.pl', './missing.pl';
    tie my $lazy, 'Lazy';
    my $value = $lazy;
    mark();
    return;
}
run();
