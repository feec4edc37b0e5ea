#!/bin/sh
# Airlock's: apt's http method in a container. An image names its distribution's public archive, and the sandbox may
# reach only a mirror. This redirects what apt asks of that archive, so that the image's sources can stay as they are.
real=/usr/lib/apt/methods/http
mirrors=$(sed 1d "${0%/*}/apt-mirrors")
[ -n "$mirrors" ] && grep -qsxF "$(sed 1q "${0%/*}/apt-mirrors")" /etc/os-release || exec $real

archives=$(grep -hsv '^ *#' /etc/apt/sources.list /etc/apt/sources.list.d/debian.sources \
    /etc/apt/sources.list.d/ubuntu.sources | grep -oE 'http://[^[:space:]]+' |
    grep -E '^http://[^/]+/(debian|ubuntu)(-security|-ports)?/?$')

# Prints where the mirror has this URL, or fails if it is to be fetched as it is.
moved() {
    for mirror in $mirrors; do
        case $1 in "${mirror%/}"/*) return 1 ;; esac
    done
    for archive in $archives; do
        case $1 in "${archive%/}"/*) ;; *) continue ;; esac
        case $archive in *security*) kind=-e ;; *) kind=-ve ;; esac
        mirror=$(echo "$mirrors" | grep $kind security | sed 1q)
        [ -n "$mirror" ] && printf '%s\n' "${mirror%/}${1#"${archive%/}"}"
        return
    done
    return 1
}

# A message is some lines and an empty one. Descriptor 3 leads to apt, and the pipe to the real method.
exec 3>&1
while IFS= read -r line; do
    message="${message:-}$line
"
    case $line in "URI: "*) uri=${line#URI: } ;; esac
    [ -z "$line" ] || continue
    if new=$(moved "${uri:-}"); then
        printf '103 Redirect\nURI: %s\nNew-URI: %s\n\n' "$uri" "$new" >&3
    else
        printf %s "$message"
    fi
    message= uri=
done | $real
