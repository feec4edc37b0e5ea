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
