has_default_route() { awk '$2 == "00000000" { found = 1 } END { exit !found }' /proc/net/route; }

# Until then systemd may still empty /tmp under a running command.
has_booted() { [ ! -d /run/systemd/system ] || systemctl --quiet is-active basic.target 2>/dev/null; }

# The stub of systemd-resolved is named from the start, and fails every question until it has a server to ask.
has_name_server() {
    servers=/run/systemd/resolve/resolv.conf
    [ -f "$servers" ] && grep -qsx 'nameserver 127.0.0.53' /etc/resolv.conf || servers=/etc/resolv.conf
    grep -qs '^nameserver' "$servers"
}

# wait_for_network SECONDS: it looks often during the first, in which a container boots.
wait_for_network() {
    waited=0 # in hundredths of a second
    until has_default_route && has_name_server && has_booted; do
        [ "$waited" -lt "$(($1 * 100))" ] ||
            fail "no route and name server after $1 seconds; the image must use DHCP on its first interface"
        if [ "$waited" -lt 100 ]; then
            sleep 0.02
            waited=$((waited + 2))
        else
            sleep 0.2
            waited=$((waited + 20))
        fi
    done
}
