#!/bin/sh
# Airlock's: adds the sandbox's CA and registries to a container that is being made, and hands over to runc or crun.
PATH=${PATH:-}:/usr/bin:/bin

# The engines write the configuration on one line. The image's own variables come later, and so win. The mount comes
# after that of /dev, which would hide it.
add_settings() {
    MOUNT=@MOUNT@ VARIABLES=@VARIABLES@ awk '
        function insert(at, text) { $0 = substr($0, 1, at - 1) text substr($0, at) }
        !index($0, ENVIRON["MOUNT"]) && match($0, /"destination":"\/dev",[^}]*}/) {
            insert(RSTART + RLENGTH, "," ENVIRON["MOUNT"])
            if (match($0, /"env":\["/)) insert(RSTART + RLENGTH - 1, ENVIRON["VARIABLES"] ",")
        }
        { print }' "$1" >"$1.airlock~" && mv -f "$1.airlock~" "$1"
}

previous=
for argument; do
    case $previous in --bundle | -b) add_settings "$argument/config.json" || exit ;; esac
    previous=$argument
done

for name in "${0##*/}" crun runc; do
    for real in "/usr/local/bin/$name" "/usr/bin/$name" "/usr/sbin/$name"; do
        if [ -x "$real" ]; then exec "$real" "$@"; fi
    done
done
echo "no container runtime is installed; install crun or runc" >&2
exit 127
