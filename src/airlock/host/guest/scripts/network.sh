has_default_route() { awk '$2 == "00000000" { found = 1 } END { exit !found }' /proc/net/route; }

# Until then systemd may still empty /tmp under a running command.
has_booted() { [ ! -d /run/systemd/system ] || systemctl --quiet is-active basic.target 2>/dev/null; }

wait_for_network() {
    tries=$(($1 * 5))
    until has_default_route && grep -qs '^nameserver' /etc/resolv.conf && has_booted; do
        tries=$((tries - 1))
        [ "$tries" -gt 0 ] || fail "no route and name server after $1 seconds; the image must use DHCP on its first interface"
        sleep 0.2
    done
}
