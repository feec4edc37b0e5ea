PREFIX=/opt/airlock
INCOMING=$PREFIX/.incoming

installed() { if have "$1"; then echo yes; fi; }

# has_version COMMAND PACKAGE VERSION
has_version() {
    manifest=$PREFIX/$1/lib/node_modules/$2/package.json
    [ -f "$manifest" ] && [ ! -e "$PREFIX/$1.old" ] && grep -qsF "$PREFIX/$1/" "/usr/local/bin/$1" || return 0
    if tr -d ' \t' <"$manifest" | grep -qF "\"version\":\"$3\""; then echo yes; fi
}

# replacing COMMAND STEP...: the step fills an empty $prefix. If it fails, what was there before is put back.
replacing() {
    prefix=$PREFIX/$1
    shift
    if [ -e "$prefix" ] && [ ! -e "$prefix.old" ]; then mv "$prefix" "$prefix.old"; fi
    rm -rf "$prefix"
    trap 'rm -rf "$prefix" "$INCOMING"; [ ! -e "$prefix.old" ] || mv "$prefix.old" "$prefix"' EXIT
    "$@"
    trap - EXIT
    rm -rf "$prefix.old" "$INCOMING"
}

# Written last, so that an interrupted installation does not count as one.
launcher() {
    name=$1
    shift
    "$@" --version >/dev/null
    put "/usr/local/bin/$name" 755 "#!/bin/sh
exec $* \"\$@\"
"
}

node_is_at_least() {
    node -e 'const [a, b] = process.versions.node.split("."), [x, y] = process.argv[1].split(".")
             process.exit((a - x || b - y) < 0 ? 1 : 0)' "$1"
}

# npm would otherwise wait over a minute before it reports a refusal.
npm_install() {
    npm install --global --prefix "$prefix" --cache "$prefix/cache" --no-audit --no-fund --loglevel error \
        --fetch-retry-mintimeout 1000 --fetch-retry-maxtimeout 5000 "$@"
}

# npm_agent COMMAND PACKAGE OLDEST_NODE FALLBACK_NODE VERSION
npm_agent() {
    # Without a tag, npm on an old Node quietly picks an old release.
    # npm 12 runs no install script unless it is named. It is set by variable, since npm may refuse an unknown flag.
    (export npm_config_allow_scripts="$2" && npm_install "$2@$5")
    runtime=
    if ! node_is_at_least "$3"; then
        [ ! -f /etc/alpine-release ] || fail "$1 needs Node $3; use a newer Alpine image"
        # Kept off PATH: the distribution's npm runs only on the distribution's Node.
        npm_install --ignore-scripts "node-linux-$(node -p process.arch)@$4"
        runtime=$prefix/bin/node
    fi
    rm -rf "$prefix/cache"
    launcher "$1" ${runtime:+"$runtime"} "$prefix/bin/$1"
}

# script_agent COMMAND URL
script_agent() {
    mkdir -p "$prefix"
    curl --fail --silent --show-error --location --output "$prefix/install" "$2"
    HOME=$prefix bash "$prefix/install"
    launcher "$1" "$prefix/.local/bin/$1"
}

pack() { [ ! -d "$PREFIX/$1" ] || tar -c -f - "${PREFIX#/}/$1" "usr/local/bin/$1"; }

receive() {
    rm -rf "$INCOMING"
    mkdir -p "$INCOMING"
    tar -x -f - -C "$INCOMING" <&3
}

# adopt COMMAND: what `receive` has unpacked.
adopt() {
    mv "$INCOMING$prefix" "$prefix"
    "$INCOMING/usr/local/bin/$1" --version >/dev/null
    mkdir -p /usr/local/bin
    mv -f "$INCOMING/usr/local/bin/$1" "/usr/local/bin/$1"
}
