systemd_runs() { [ -d /run/systemd/system ]; }

# forget_settings FILE...: each sandbox writes its own.
forget_settings() {
    rm -f "$@" /etc/airlock/clients.sh /etc/profile.d/airlock.sh /etc/sudoers.d/airlock-environment \
        /etc/airlock/applied/dnf /etc/airlock/applied/apk
}

forget_trust() {
    system=/etc/ssl/certs/ca-certificates.crt
    rm -f /etc/airlock/applied/trust /usr/local/share/ca-certificates/airlock-managed-[0-9]*.crt \
        /etc/pki/ca-trust/source/anchors/airlock-managed-[0-9]*.crt
    if have update-ca-trust; then
        update-ca-trust
    elif have update-ca-certificates; then
        update-ca-certificates --fresh >/dev/null
    elif [ -e "$system.stock" ]; then
        cat "$system.stock" >"$system"
    fi
}

# Logs, caches and temporary files. The system's journal goes to memory first, or the shutdown would begin a new one.
forget_history() {
    if systemd_runs; then journalctl --relinquish-var 2>/dev/null || true; fi
    rm -rf /var/log/journal/* /root/.npm/_logs /root/.npm/_cacache /root/.cache/pip
    find /var/log -type f | while IFS= read -r log; do : >"$log"; done
    find /tmp /var/tmp -mindepth 1 -maxdepth 1 ! -name 'systemd-private-*' -exec rm -rf {} +
}

# forget_placeholder PATTERN: dnf and apk have it in their URLs, and setup may have copied it into a client's settings.
# A line that only sets a login goes whole, since even an empty one would override the sandbox's own.
forget_placeholder() {
    value="[[:alnum:]+/]*($1)[[:alnum:]+/=]*[\"']?[[:space:]]*\$"
    { grep -rlsE -e "$1" /etc /root /home /usr/local/etc || true; } | while IFS= read -r file; do
        sed -Ei -e "s#//[^/@]*:($1)@#//#g" \
            -e "\\#^[^=\"]*=[[:space:]]*[\"']?$value#d" \
            -e "\\#(:_auth|:_authToken|:_password)\"?[[:space:]]+\"?$value#d" \
            -e "\\#^[[:space:]]*npmAuth(Token|Ident):.*$value#d" \
            -e "s#$1##g" "$file"
    done
}

forget_identity() {
    # These save a seed as they stop, so they stop now.
    if systemd_runs; then systemctl stop systemd-random-seed.service 2>/dev/null || true; fi
    if have rc-service; then rc-service --nodeps seedrng stop >/dev/null 2>&1 || true; fi
    rm -rf /var/lib/systemd/random-seed /var/lib/systemd/credential.secret /var/lib/seedrng \
        /var/lib/dhcp/*.leases /var/lib/dhcpcd/* /var/lib/NetworkManager/*.lease /var/lib/NetworkManager/secret_key
    [ -L /var/lib/dbus/machine-id ] || rm -f /var/lib/dbus/machine-id
    if systemd_runs; then
        umount /etc/machine-id 2>/dev/null || true
        : >/etc/machine-id # with no such file, systemd would ask its first boot's questions
    else
        rm -f /etc/machine-id
    fi
    forget_host_keys
    forget_name
}

# Debian makes them only as the package is installed, and its sshd does not start without.
forget_host_keys() {
    rm -f /etc/ssh/ssh_host_*
    [ -f /lib/systemd/system/ssh.service ] || return 0
    put /etc/systemd/system/airlock-host-keys.service 644 "[Unit]
Description=Make this sandbox's own SSH host keys
Before=ssh.service
ConditionPathExists=!/etc/ssh/ssh_host_ed25519_key

[Service]
Type=oneshot
ExecStart=/usr/bin/ssh-keygen -A
"
    put /etc/systemd/system/ssh.service.d/airlock.conf 644 "[Unit]
Wants=airlock-host-keys.service
"
}

# The file `unnamed` has take_name, in configuration.sh, give each copy its own.
forget_name() {
    rm -f /etc/hostname
    sed -Ei -e "s/[[:space:]]+$(uname -n)([[:space:]]|\$)/\\1/g" -e '/^127\.0\.1\.1[[:space:]]*$/d' /etc/hosts
    put /etc/airlock/unnamed 644 ""
}
