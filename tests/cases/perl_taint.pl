# Taint mode ignores PERL5OPT, which the tracer therefore must not need.
# = flags -T
# : main::checked
use strict;
use warnings;

sub checked { print "taint ${^TAINT}, caller ", ( caller 0 )[3], "\n"; return }
checked();
