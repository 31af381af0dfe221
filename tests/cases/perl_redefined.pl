# A sub that is freed must not lend its name to the next one at its address, and any name comes out as UTF-8.
# : main::one
# : main::two
# : main::one
# : main::two
# : main::café
# : Ünï::日本
## no critic (ProhibitStringyEval)
use strict;
use warnings;
use utf8;
use Sub::Util ();

for my $name (qw(one two one two)) {
    eval "sub $name { 1 } $name(); 1" or die $@;
    delete $main::{$name};
}
Sub::Util::set_subname( "main::caf\xe9", sub { 1 } )->();
eval 'sub Ünï::日本 { 1 } Ünï::日本()' or die $@;
