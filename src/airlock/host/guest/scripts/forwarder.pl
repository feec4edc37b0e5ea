# Airlock's: carries connections from published ports to servers that listen on ::1 alone.
# Standard input is the listener. The relay sends a port in two bytes, and is told whether anything listens there.
use strict;
use Socket qw(:DEFAULT IN6ADDR_LOOPBACK IPPROTO_TCP MSG_WAITALL TCP_NODELAY pack_sockaddr_in6);

# A stream that broke must not end as if it were complete.
sub reset_on_close { my $resets = shift; setsockopt($_, SOL_SOCKET, SO_LINGER, pack 'ii', $resets, 0) for @_ }

# A failure in one direction ends the process of the other too.
sub copy {
    my ($from, $to) = @_;
    while (sysread($from, my $data, 65536) // kill KILL => 0) {
        (send($to, $data, 0) // 0) == length $data or kill KILL => 0;
    }
    shutdown $to, SHUT_WR;
}

sub carry {
    my ($relay, $server) = @_;
    setpgrp;
    recv $relay, my $port, 2, MSG_WAITALL;
    my $listens = socket($server, AF_INET6, SOCK_STREAM, 0)
        && connect($server, pack_sockaddr_in6(unpack('n', $port), IN6ADDR_LOOPBACK));
    send $relay, $listens ? '+' : '-', 0;
    return unless $listens;
    setsockopt($_, IPPROTO_TCP, TCP_NODELAY, 1) for $relay, $server;
    reset_on_close(1, $relay, $server);
    (fork // exit) or copy($relay, $server), exit;
    copy($server, $relay);
    wait;
    reset_on_close(0, $relay, $server);
}

$SIG{CHLD} = $SIG{PIPE} = 'IGNORE';
while (accept my $relay, STDIN) {
    (fork // next) or close(STDIN), carry($relay), exit;
}
