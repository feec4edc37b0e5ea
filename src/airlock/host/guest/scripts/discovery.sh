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

# Prints, for each file of settings, its client's preset and the file in base64. The file that wins comes first.
toolchain_settings() {
    { cat /etc/environment /etc/profile.d/*.sh ~/.config/go/env 2>/dev/null || true; env; } | grep GOPROXY | encoded go
    for file in ~/.cargo/config.toml ~/.cargo/config /usr/local/cargo/config.toml /.cargo/config.toml; do
        if [ -f "$file" ]; then encoded cargo <"$file"; fi
    done
    for file in ~/.m2/settings.xml /etc/maven/settings.xml /usr/share/maven/conf/settings.xml; do
        if [ -f "$file" ]; then encoded maven <"$file"; fi
    done
}

encoded() { echo "$1 $(base64 | tr -d '\n')"; }

all_registries() {
    toolchain_settings
    apt_sources | sed 's/^/apt /'
    dnf_sources | sed 's/^/dnf /'
    npm_registry | sed 's/^/npm /'
}
