FOLDER=/etc/airlock/containers
if [ -e $FOLDER/runc ]; then is_first=false; else is_first=true; fi

# share NAME MODE TEXT: a file that every container sees.
share() { put "$FOLDER/shared/$1" "$2" "$3"; }

# A link would lead nowhere in a container.
share_copy() {
    [ -f "$1" ] || return 0
    share "${1#/etc/airlock/}" 644 "$(cat "$1")
"
}

# The guest's distribution, and then where the guest gets it from.
share_apt_mirrors() {
    share apt-mirrors 644 "$(
        grep -s '^ID=' /etc/os-release
        grep -hsv '^ *#' /etc/apt/sources.list /etc/apt/sources.list.d/debian.sources \
            /etc/apt/sources.list.d/ubuntu.sources /etc/apt/mirrors/*.list | grep -oE 'https?://[^[:space:]]+'
    )
"
}

# install_runtime SCRIPT PODMAN_SETTINGS: Docker looks for runc on its PATH.
install_runtime() {
    put $FOLDER/runc 755 "$1"
    ln -sf runc $FOLDER/crun
    put /etc/containers/containers.conf.d/airlock.conf 644 "$2"
    mkdir -p /usr/local/sbin
    [ -e /usr/local/sbin/runc ] || ln -sf $FOLDER/runc /usr/local/sbin/runc
}

# On btrfs, Docker before 23 would keep each layer in a subvolume, which a guest may not make. From its next start.
avoid_subvolumes() {
    file=/etc/systemd/system/docker.service.d/airlock-storage.conf
    [ ! -e $file ] && [ "$(stat -f -c %T /var/lib)" = btrfs ] || return 0
    if grep -qs storage-driver /etc/docker/daemon.json; then return; fi
    put $file 644 '[Service]
Environment=DOCKER_DRIVER=overlay2
'
    [ ! -d /run/systemd/system ] || systemctl daemon-reload
}

# configure_dockerd UNIT_SETTINGS: a restart stops its containers, so only a change of the proxy causes one.
# The first settings are no such change: a Docker that is in use already goes on as it is.
configure_dockerd() {
    file=/etc/systemd/system/docker.service.d/airlock.conf
    [ "$(printf %s "$1")" != "$(cat $file 2>/dev/null || echo '[Service]')" ] || return 0
    put $file 644 "$1"
    [ -d /run/systemd/system ] || return 0
    systemctl daemon-reload
    systemctl --quiet is-active docker.service || return 0
    if "$is_first" && [ -n "$(docker ps --quiet 2>/dev/null)" ]; then return; fi
    systemctl restart docker.service
}
