reach_ipv4_loopback() {
    put /etc/sysctl.d/airlock.conf 644 "net.ipv4.conf.all.route_localnet=1
"
    echo 1 >/proc/sys/net/ipv4/conf/all/route_localnet
    # An Alpine container reads no sysctl.d as it boots.
    [ ! -f /etc/network/interfaces ] || put /etc/network/if-pre-up.d/airlock 755 "#!/bin/sh
sysctl -q -p /etc/sysctl.d/airlock.conf || true
"
}

# start_socket NAME SOCKET SERVICE: now, and at each boot.
start_socket() {
    [ -d /run/systemd/system ] || return 0
    units=/etc/systemd/system
    put "$units/$1.socket" 644 "$2"
    put "$units/$1.service" 644 "$3"
    mkdir -p $units/sockets.target.wants
    ln -sf "../$1.socket" $units/sockets.target.wants/
    systemctl start "$1.socket"
}
