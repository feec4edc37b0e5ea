# The second, with the command's own rights: FOLDER PROGRAM ARGUMENT...
cd -- "$1" 2>/dev/null || {
    printf 'airlock: cannot enter the folder %s in the sandbox; name another, or make it in `airlock shell`\n' "$1" >&2
    exit 125
}
unset OLDPWD
shift
command -v -- "$1" >/dev/null || [ -e "$1" ] || {
    printf 'airlock: %s: no such command in the sandbox\n' "$1" >&2
    exit 127
}
exec "$@"
