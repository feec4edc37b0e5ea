# Each prints URLs, or nothing if the image has no such client.

apt_sources() {
    apt-get indextargets --no-release-info --format '$(REPO_URI)'
    cat /etc/apt/mirrors/*.list 2>/dev/null || true
}

# dnf_sources FEDORA: that is where point_dnf, in configuration.sh, leads a repository of Fedora's with no fixed mirror.
dnf_sources() {
    for name in fedora.repo fedora-updates.repo; do
        file=/etc/yum.repos.d/$name
        [ -f "$file" ] || file=/usr/share/dnf5/repos.d/$name
        if [ -f "$file" ] && ! grep -q '^baseurl *=' "$file"; then echo "$1"; fi
    done
    cat /etc/yum.repos.d/*.repo /usr/share/dnf5/repos.d/*.repo /etc/dnf/repos.override.d/*.repo 2>/dev/null |
        sed -nE 's|^baseurl *= *(https?://[^/]+).*|\1|p'
}

apk_sources() { sed -nE 's|^[^#]*(https?://[^/]+).*|\1|p' /etc/apk/repositories 2>/dev/null || true; }

# The profile dev allows the preset apt, for whatever image. In one with no apt, that stands for the image's own sources.
system_sources() { if have apt-get; then apt_sources; else dnf_sources "$1" && apk_sources; fi; }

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

# all_registries FEDORA
all_registries() {
    toolchain_settings
    system_sources "$1" | sed 's/^/apt /'
    dnf_sources "$1" | sed 's/^/dnf /'
    npm_registry | sed 's/^/npm /'
}
