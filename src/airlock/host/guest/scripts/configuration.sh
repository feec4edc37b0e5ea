APPLIED=/etc/airlock/applied

# trust BUNDLE PEM...: the bundle is a link to the system's, so that it follows the distribution's roots.
trust() {
    anchors=/usr/local/share/ca-certificates system=/etc/ssl/certs/ca-certificates.crt update="update-ca-certificates"
    if have update-ca-trust; then
        anchors=/etc/pki/ca-trust/source/anchors system=/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem
        update="update-ca-trust"
    fi
    mkdir -p "${1%/*}" "${system%/*}"
    ln -sf "$system" "$1"
    shift
    if ! changed trust "$@"; then return; fi

    is_first=true
    for earlier in "$anchors"/airlock-managed-[0-9]*.crt "${system%/*}"/airlock-managed-[0-9]*.pem; do
        if [ -e "$earlier" ] || [ -L "$earlier" ]; then is_first=false; fi
    done
    rm -f "$anchors"/airlock-managed-[0-9]*.crt
    number=0
    for certificate; do
        number=$((number + 1))
        put "$anchors/airlock-managed-$number.crt" 644 "$certificate"
    done
    if ! have "$update"; then
        [ -e "$system.stock" ] || cat "$system" >"$system.stock" 2>/dev/null || true
        cat "$system.stock" "$anchors"/airlock-managed-[0-9]*.crt >"$system"
    elif ! { "$is_first" && is_plain_debian_store && add_roots "$system" "$anchors"/airlock-managed-[0-9]*.crt; }; then
        "$update" >/dev/null
    fi
    remember trust "$@"
}

# With no hook, by which a runtime such as Java keeps a store of its own.
is_plain_debian_store() {
    [ -f /etc/debian_version ] && [ -s "$system" ] && have openssl &&
        [ -z "$(ls /etc/ca-certificates/update.d 2>/dev/null)" ]
}

# add_roots BUNDLE FILE...: what update-ca-certificates would do for these, without its seconds on all the other roots.
# That command hashes only when a .pem link is missing, so the link comes after the hash's.
add_roots() {
    bundle=$1
    shift
    for root; do
        [ -e "$root" ] || return 0 # a pattern that found none
        name=${root##*/} && name=${name%.crt}.pem
        hash=$(openssl x509 -noout -subject_hash -in "$root") || return
        serial=0
        while [ -L "${bundle%/*}/$hash.$serial" ] || [ -e "${bundle%/*}/$hash.$serial" ]; do serial=$((serial + 1)); done
        ln -s "$name" "${bundle%/*}/$hash.$serial" && ln -sf "$root" "${bundle%/*}/$name" || return
    done
    cat "$bundle" "$@" >"$bundle.airlock~" && mv -f "$bundle.airlock~" "$bundle"
}

# changed TOPIC VALUE..., remember TOPIC VALUE...: for steps that are slow, or whose result the user may edit.
changed() { [ "$(printf %s "$*")" != "$(cat "$APPLIED/$1" 2>/dev/null)" ] && rm -f "$APPLIED/$1"; }
remember() { put "$APPLIED/$1.due" 600 "$*" && due="${due:-} $1"; }

# Comes last. A step counts as applied only once its work is on disk, and one flush does for all.
mark_applied() {
    [ -z "${due:-}" ] || flush -f /etc
    for topic in ${due:-}; do mv -f "$APPLIED/$topic.due" "$APPLIED/$topic"; done
}

# flush [-f] PATH: for what is done only once, so that a power cut cannot leave half of it looking done.
flush() { sync "$@" 2>/dev/null || true; }

# offer PATH FILE: a link to one of Airlock's files, unless the image or the user has their own there.
offer() {
    if [ -e "$1" ] || [ -L "$1" ]; then return; fi
    mkdir -p "${1%/*}/"
    ln -s "$2" "$1"
}

# take_name NAME: once, in a copy of a prepared image. sudo looks the name up, which Guard would refuse.
take_name() {
    [ -e /etc/airlock/unnamed ] || return 0
    echo "$1" >/etc/hostname
    echo "127.0.1.1 $1" >>/etc/hosts
    read -r current </proc/sys/kernel/hostname
    [ "$current" = "$1" ] || hostname "$1" || echo "$1" >/proc/sys/kernel/hostname
    rm /etc/airlock/unnamed
}

include_gitconfig() {
    grep -qsF "$1" /etc/gitconfig || printf '\n[include]\n\tpath = %s\n' "$1" >>/etc/gitconfig
}

# make_folder FOLDER OWNER: only the folders that are new change hands.
make_folder() {
    [ -n "$1" ] && [ ! -d "$1" ] || return 0
    make_folder "${1%/*}" "$2"
    mkdir "$1"
    chown "$2" "$1"
}

# seed PATH OWNER TEXT [MODE]: a file that is the user's from then on.
seed() {
    if [ -e "$1" ] || [ -L "$1" ]; then return; fi
    make_folder "${1%/*}" "$2"
    put "$1.new~" "${4:-600}" "$3"
    chown "$2" "$1.new~"
    flush "$1.new~"
    mv -f "$1.new~" "$1"
}

# if_plain PATH CALL...: for each write to a home that a sandbox can do without. The way to PATH must be plain folders,
# or not there yet: a mount is the host's and may be read-only, and a link may lead into one, or nowhere.
if_plain() {
    part=$1
    while [ -n "$part" ]; do
        if [ -L "$part" ] || grep -qsF " $part " /proc/mounts; then return; fi
        part=${part%/*}
        if [ -e "$part" ] && [ ! -d "$part" ]; then return; fi
    done
    shift
    "$@"
}

# share PATH OWNER TEXT: a file that is the user's to edit, and in which Airlock's lines stay current. They come first,
# so that the user's own win. A file that has none of them is not touched: it may be in a mount.
share() {
    last=$APPLIED/shared$1
    if [ -f "$1" ] && [ ! -L "$1" ] && [ -s "$last" ] && [ "$(cat "$last")" != "$(printf %s "$3")" ]; then
        # npm adds quotes as it saves a file.
        if own=$(awk '{ bare = $0; gsub(/"/, "", bare) } NR == FNR { ours[bare]; next }
            bare in ours { found = 1; next } { print } END { exit !found }' "$last" "$1"); then
            { printf %s "$3" && if [ -n "$own" ]; then printf '%s\n' "$own"; fi; } >"$1"
            [ -s "$1" ] || rm "$1"
        fi
    fi
    if [ -n "$3" ]; then seed "$@" 644; fi
    put "$last" 600 "$3"
}

# seed_settings PATH OWNER TEXT: names a file that is still as `setup` left it, for the host to merge TEXT into.
seed_settings() {
    if [ -f "$FROM_SETUP$1" ] && cmp -s "$FROM_SETUP$1" "$1"; then echo "from setup: $1"; fi
    seed "$@"
}

# plant PATH OWNER TEXT: once, and never over a file of the user's, which may be in a mount.
plant() {
    planted=$APPLIED/planted
    if grep -qsxF -e "$1" "$planted"; then
        # One that holds an earlier value gets the new one: the host has lost the old, and would not notice its use.
        if [ "$(wc -c 2>/dev/null <"$1")" = 41 ] && grep -qxE '[0-9a-f]{40}' "$1"; then printf %s "$3" >"$1"; fi
        return
    fi
    seed "$@"
    [ "$(cat "$1")" = "$(printf %s "$3")" ] || fail "$1 exists already; give the canary file another path"
    mkdir -p "${planted%/*}"
    (umask 077 && printf '%s\n' "$1" >>"$planted")
}

# mirror_for SOURCE URL...: SOURCE if it is one of them; else the first that is, as it is, a security archive or not.
mirror_for() {
    source=$1
    shift
    bare=$(printf '%s\n' "${source%/}" | sed 's|//[^/]*@|//|')
    if printf '%s\n' "$@" | grep -qxF "$bare"; then
        printf '%s\n' "$source"
        return
    fi
    case $source in *security*) kind=-e ;; *) kind=-ve ;; esac
    { printf '%s\n' "$@" | grep "$kind" security || printf '%s\n' "$1"; } | head -n 1
}

if_apt() { if have apt-get; then "$@"; fi; }

# Only the distribution's own sources move, and they keep their suites, components and keys.
point_apt() {
    changed apt "$@" || return 0
    for file in /etc/apt/sources.list /etc/apt/sources.list.d/debian.sources /etc/apt/sources.list.d/ubuntu.sources \
        /etc/apt/mirrors/*.list; do
        [ -f "$file" ] || continue
        for source in $(grep -v '^ *#' "$file" | grep -oE 'https?://[^[:space:]]+' | sort -u); do
            literal=$(printf '%s\n' "$source" | sed 's/[][\.*^$+?(){}|#]/\\&/g')
            sed -Ei "s#$literal([[:space:]]|\$)#$(mirror_for "$source" "$@")\\1#g" "$file"
        done
    done
    remember apt "$@"
}

# point_dnf URL [unless-fixed]: Fedora's own repositories, or only those of them that have no fixed mirror.
point_dnf() {
    changed dnf "$@" || return 0
    # Fedora 45 ships them here. Of two with one name, dnf takes the one in /etc.
    for file in /usr/share/dnf5/repos.d/fedora*.repo; do
        [ -f "$file" ] && [ ! -e "/etc/yum.repos.d/${file##*/}" ] || continue
        put "/etc/yum.repos.d/${file##*/}" 644 "$(cat "$file")
"
    done
    for file in /etc/yum.repos.d/fedora*.repo; do
        [ -f "$file" ] || continue
        if [ -n "${2:-}" ] && grep -q '^baseurl *=' "$file"; then continue; fi
        sed -Ei -e 's/^metalink=/#&/' -e "s,^#?baseurl=.*/((releases|updates)/.*\\\$releasever),baseurl=@/\\1," \
            -e "s|^baseurl=@|baseurl=$1|" "$file"
        # One that the mirror does not carry.
        grep -q '^baseurl=' "$file" || sed -i 's/^enabled=1/enabled=0/' "$file"
    done
    remember dnf "$@"
}

point_apk() {
    [ -f /etc/apk/repositories ] && changed apk "$1" || return 0
    sed -Ei "s#https?://.*/((v[0-9.]+|edge|latest-stable)/(main|community|testing))#$1/\\1#" /etc/apk/repositories
    remember apk "$1"
}

systemd_runs() { [ -d /run/systemd/system ]; }

# mask_units UNIT...: once, so that the user may unmask one. A unit that the image's maker has replaced stays.
mask_units() {
    [ -d /etc/systemd/system ] && changed units "$@" || return 0
    for unit; do
        [ -e "/etc/systemd/system/$unit" ] || ln -sf /dev/null "/etc/systemd/system/$unit"
    done
    # It fails for those that the image does not have.
    if systemd_runs; then systemctl stop "$@" 2>/dev/null || true; fi
    remember units "$@"
}

# The restart takes as long as all the other steps, so they go on meanwhile, until `ask_once`.
configure_resolved() {
    [ -d /etc/systemd ] && changed resolved "$1" || return 0
    put /etc/systemd/resolved.conf.d/airlock.conf 644 "$1"
    if systemd_runs; then
        if systemctl --quiet is-active systemd-resolved; then systemctl restart systemd-resolved; fi &
        restarting=$!
    fi
    remember resolved "$1"
}

# With the `search .` of systemd-resolved's own file, the C library asks twice for a name that does not exist.
# It need not ask again after a failure either: systemd-resolved has done that.
ask_once() {
    [ -z "${restarting:-}" ] || wait "$restarting"
    [ -L /etc/resolv.conf ] && grep -qsx 'nameserver 127.0.0.53' /etc/resolv.conf || return 0
    grep -qx 'search \.' /etc/resolv.conf || return 0
    put /etc/resolv.conf 644 "nameserver 127.0.0.53
options edns0 trust-ad attempts:1 timeout:10
"
}
