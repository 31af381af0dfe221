# A small server, and a client that sends it 40 requests. One of them is slow.
use strict;
use warnings;
use IO::Socket::INET;

sub Locale::find {
    my ($language) = @_;
    return 'built in' if $language eq 'en';
    for my $attempt (1 .. 3) {
        return $_ for grep { -e } map { "/usr/share/shop/$_/$language.po" } 1 .. 300;
        select undef, undef, undef, 0.1;    ## no critic (ProhibitSleepViaSelect)
    }
    return 'missing';
}

sub Shop::total {
    my $sum = 0;
    $sum += $_ for 1 .. 2000;
    return $sum;
}

sub Shop::render {
    my ($language) = @_;
    return Shop::total() . q{ } . Locale::find($language);
}

sub Shop::handle {
    my ($client) = @_;
    my ($language) = readline($client) =~ /lang=(\w+)/;
    print {$client} "HTTP/1.0 200 OK\r\n\r\n", Shop::render($language), "\n";
    return close $client;
}

my $server = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 5) or die "cannot listen: $!\n";
if (!fork) {
    for my $number (1 .. 40) {
        my $socket = IO::Socket::INET->new('127.0.0.1:' . $server->sockport) or die "cannot connect: $!\n";
        print {$socket} 'GET /cart?lang=', $number == 23 ? 'cy' : 'en', " HTTP/1.0\r\n";
        my @answer = readline $socket;
    }
    exit;
}
Shop::handle(scalar $server->accept) for 1 .. 40;
wait;
