# Comes before each of the other scripts. POSIX sh only: Alpine has BusyBox.
set -eu
umask 022
cd /
export HOME=/root LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
FROM_SETUP=/etc/airlock/from-setup # copies of the agents' settings as `setup` left them

# Trust, proxy and registries, without the sandbox's own variables.
if [ -f /etc/airlock/clients.sh ]; then . /etc/airlock/clients.sh; fi

have() { command -v "$1" >/dev/null; }

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

# put PATH MODE TEXT: all or nothing, since half a sudoers or passwd file locks the user out.
put() {
    [ -d "${1%/*}" ] || mkdir -p "${1%/*}"
    (umask 077 && printf %s "$3" >"$1.airlock~")
    chmod "$2" "$1.airlock~"
    mv -f "$1.airlock~" "$1"
}
