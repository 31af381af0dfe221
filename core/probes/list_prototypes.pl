#!/usr/bin/perl
# Turns the declarations that `gcc -aux-info` lists into rows for prototypes.cc, sorted by name.
# usage: list_prototypes.pl DECLARATIONS OUTPUT
use strict;
use warnings;
use autodie;

my ( $declarations, $output ) = @ARGV;
open my $in, '<', $declarations;
my @lines = <$in>;
close $in;

my %rows;
for (@lines) {
    my ( $result, $name, $parameters ) = m{\*/ extern ([^(]*?)(\w+) \((.*)\);$} or next;
    next if /_Float|_Bool|complex/;
    1 while $parameters =~ s/\([^()]*\)/*/;    # A pointer to a function is a pointer.
    my @types    = ( $result, grep { $_ ne 'void' } split /, /, $parameters );
    my $variadic = $types[-1] eq '...' && pop @types ? 'true' : 'false';
    $rows{$name} = sprintf qq[prototype<%s, %s>("%s"),\n], $variadic,
      join( ', ', map { /[*]/ ? 'void*' : $_ } @types ), $name;
}

open my $out, '>', $output;
print {$out} @rows{ sort keys %rows };
close $out;
