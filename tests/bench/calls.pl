use strict;
use warnings;

sub leaf { return }
leaf() for 1 .. $ARGV[0];
