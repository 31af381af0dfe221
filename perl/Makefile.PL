use 5.032;
use warnings;
use ExtUtils::MakeMaker;

die "OS unsupported: Stratrace needs Linux\n" if $^O ne 'linux';

# The tarball carries the C++ in native/. In a checkout it is the folder above.
my $native = -d 'native' ? 'native' : '..';

WriteMakefile(
    NAME             => 'Devel::Stratrace',
    VERSION_FROM     => 'lib/Devel/Stratrace.pm',
    ABSTRACT_FROM    => 'lib/Devel/Stratrace.pm',
    AUTHOR           => 'The Stratrace authors',
    LICENSE          => 'mit',
    MIN_PERL_VERSION => '5.032',
    BUILD_REQUIRES   => { 'ExtUtils::ParseXS' => 0 },
    TEST_REQUIRES    => { 'Test::More'        => 0 },
    EXE_FILES        => ['script/stratrace'],
    # CMake compiles the XS, along with the tracer and the adapter.
    XS => {},
    C  => [],
);

sub MY::postamble {
    return <<"MAKE";
pure_all :: \$(INST_ARCHAUTODIR)/Stratrace.so
\t\$(NOECHO) \$(NOOP)

\$(INST_ARCHAUTODIR)/Stratrace.so : Stratrace.xs
\tsh $native/runtimes/build-package perl \$(FULLPERL) . \$(INST_ARCHAUTODIR)
MAKE
}
