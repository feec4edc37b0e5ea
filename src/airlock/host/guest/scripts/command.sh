#!/bin/sh
# `airlock` in the guest. It hands its arguments to Guard, and prints the answer. Try `airlock help`.
# Guard's proxy port needs no DNS, and every image has bash or BusyBox's nc.
gate=@GATE@ port=@PORT@

arguments() { for word; do printf '%s\0' "$word"; done; }

connect() {
    if command -v bash >/dev/null; then
        bash -c 'exec 3<>"/dev/tcp/$0/$1" && cat >&3 && cat <&3' "$gate" "$port"
    else
        nc "$gate" "$port"
    fi
}

{
    printf 'POST http://guard.internal/command HTTP/1.1\r\nHost: guard.internal\r\nConnection: close\r\n'
    printf 'Content-Length: %d\r\n\r\n' "$(arguments "$@" | wc -c)"
    arguments "$@"
} | connect 2>/dev/null | {
    read -r _ status _ || {
        echo "airlock: Guard does not answer, so this sandbox is cut off. On the host, airlock status says why." >&2
        exit 1
    }
    while read -r header && [ "${#header}" -gt 1 ]; do :; done
    case $status in
    2*) cat ;;
    *) cat >&2 && exit 1 ;;
    esac
}
