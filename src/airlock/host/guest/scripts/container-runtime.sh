#!/bin/sh
# Airlock's: adds the sandbox's CA and registries to a container that is being made, and hands over to runc or crun.
PATH=${PATH:-}:/usr/bin:/bin

# insert FILE PATTERN TEXT: after the first match, once. The engines write their JSON on one line.
insert() {
    PATTERN=$2 TEXT=$3 awk '
        !index($0, ENVIRON["TEXT"]) && match($0, ENVIRON["PATTERN"]) {
            $0 = substr($0, 1, RSTART + RLENGTH - 1) ENVIRON["TEXT"] substr($0, RSTART + RLENGTH)
        }
        { print }' "$1" >"$1.airlock~" && mv -f "$1.airlock~" "$1" || exit
}

# The container's own come later, and so win.
add_variables() { insert "$1" '"env":[[]' @VARIABLES@,; }

# After that of /dev, which would hide it.
add_mount() { insert "$1" '"destination":"/dev",[^}]*[}]' ,@MOUNT@; }

previous=
for argument; do
    case $previous in
    --bundle | -b) add_mount "$argument/config.json" && add_variables "$argument/config.json" ;;
    --process) add_variables "$argument" ;; # for `docker exec`
    esac
    previous=$argument
done

for name in "${0##*/}" crun runc; do
    for real in "/usr/local/sbin/$name" "/usr/local/bin/$name" "/usr/bin/$name" "/usr/sbin/$name"; do
        if [ -x "$real" ] && [ "$(readlink -f "$real")" != "$(readlink -f "$0")" ]; then exec "$real" "$@"; fi
    done
done
echo "no container runtime is installed; install crun or runc" >&2
exit 127
