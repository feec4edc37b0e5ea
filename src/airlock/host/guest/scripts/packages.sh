package_manager() {
    if have apt-get; then echo apt; elif have dnf; then echo dnf; elif have apk; then echo apk; fi
}

programs_among() { for name; do if have "$name"; then echo "$name"; fi; done; }

apt_has() {
    [ -z "$(dpkg --audit)" ] || return 1
    for package; do
        dpkg-query --show --showformat '${Status}\n' "$package" 2>/dev/null | grep -q ' ok installed$' || return 1
    done
}

apt_get() {
    apt-get -qq -o Acquire::Retries=2 -o DPkg::Lock::Timeout=600 -o APT::Cmd::Pattern-Only=true \
        -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confold "$@" >&2 # a package's script may complain on either
}

apt_install() {
    apt_has "$@" || apt_fetch "$@"
    # Debian renames fd, and programs look for it by its own name.
    if have fdfind && ! have fd; then ln -sf "$(command -v fdfind)" /usr/local/bin/fd; fi
}

apt_fetch() {
    export DEBIAN_FRONTEND=noninteractive
    mkdir -p /usr/share/man/man1 # an image may have dropped it with the manuals, and Java then fails to install
    # One dead source should not stop packages that come from another: the install says whether it mattered.
    apt_get update || true
    if [ -n "$(dpkg --audit; ls /var/lib/dpkg/updates)" ]; then
        dpkg --force-confold --configure --pending || true
        apt_get install --no-install-recommends --fix-broken
    fi
    apt_get install --no-install-recommends --no-remove "$@"
    apt_get clean
}

dnf_install() {
    # It says on standard output why a download failed.
    rpm --query --quiet --whatprovides "$@" || dnf install --assumeyes --setopt=install_weak_deps=False "$@" >&2
}

apk_install() {
    apk info --quiet --installed "$@" >/dev/null || apk add --quiet --no-cache --wait 600 "$@"
}
