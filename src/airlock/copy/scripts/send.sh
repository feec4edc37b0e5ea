# send.sh FOLDER MEMBER: writes a tar archive of MEMBER. POSIX sh only: Alpine has BusyBox.
# Exits with 0 if that is all of it, and with 3 if tar passed over a socket, for which it only warns.

# For GNU tar, which would read a backslash in MEMBER as an escape. BusyBox needs neither option.
export TAR_OPTIONS='--format=gnu --no-unquote'

cd -P "$1" || exit 1

# tar believes the size of 0 that a file in /proc has, and would send it empty.
if [ -f "$2" ] && [ ! -L "$2" ] && [ ! -s "$2" ] && [ "$(head -c 1 "./$2" | wc -c)" -gt 0 ]; then
    echo "this file does not tell its size; read it with airlock exec and cat" >&2
    exit 1
fi

{ warnings=$(tar -cf - "./$2" 2>&1 >&3); } 3>&1
status=$?
[ -z "$warnings" ] || printf '%s\n' "$warnings" >&2
[ "$status" = 0 ] || exit 1
[ -z "$warnings" ] || exit 3
