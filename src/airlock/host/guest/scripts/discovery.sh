# Each prints URLs, or nothing if the image has no such client.

apt_sources() {
    have apt-get || return 0
    apt-get indextargets --no-release-info --format '$(REPO_URI)'
    cat /etc/apt/mirrors/*.list 2>/dev/null || true
}

dnf_sources() {
    # Fedora picks a mirror afresh each time, which no allowlist can follow.
    if [ -f /etc/yum.repos.d/fedora.repo ]; then echo https://dl.fedoraproject.org/pub/fedora/linux; fi
    cat /etc/yum.repos.d/*.repo 2>/dev/null | sed -nE 's|^baseurl *= *(https?://[^/]+).*|\1|p'
}

npm_registry() {
    if have npm; then
        npm config get registry
    else
        cat ~/.npmrc /etc/npmrc 2>/dev/null | tr -d '\r"' | sed -n 's/^registry *= *//p' | head -n 1
    fi
}

all_registries() {
    apt_sources | sed 's/^/apt /'
    dnf_sources | sed 's/^/dnf /'
    npm_registry | sed 's/^/npm /'
}
