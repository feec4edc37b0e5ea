# run_setup TEXT: its output goes to a file, so that a daemon that it starts does not hold up the step.
run_setup() {
    folder=$(mktemp -d /root/.airlock-setup.XXXXXX)
    put "$folder/setup" 700 "$1"
    case $1 in
    '#!'*) set -- ;;
    *) set -- "$(command -v bash || echo sh)" -e ;;
    esac
    status=0
    (unset LC_ALL && LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive exec "$@" "$folder/setup") >"$folder/log" 2>&1 || status=$?
    output=$(tail -c 4096 "$folder/log")
    rm -rf "$folder"
    [ "$status" = 0 ] || fail "$output (exit status $status)"
}

# forget PATTERN...
forget() {
    for pattern; do
        # shellcheck disable=SC2086 # it is to be expanded
        rm -rf $pattern
    done
}

# note_settings FILE...: for seed_settings, in configuration.sh.
note_settings() {
    for file; do
        [ -f "$file" ] || continue
        (umask 077 && mkdir -p "$FROM_SETUP${file%/*}" && cat "$file" >"$FROM_SETUP$file")
    done
}

# rewrite PATH OWNER TEXT
rewrite() {
    put "$1.merged~" 600 "$3"
    chown "$2" "$1.merged~"
    mv -f "$1.merged~" "$1"
}
