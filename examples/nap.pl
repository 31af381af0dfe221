use strict;
use warnings;

sub nap   { return sleep 1 }
sub visit { return -e '/etc/motd.local' || nap() }

visit();
