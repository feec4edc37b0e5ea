# The account files are edited directly: no tool for them is common to Debian, Fedora and Alpine.

# set_entry FILE FORMER_NAME LINE
set_entry() {
    [ -f "$1" ] || return 0
    cp -p "$1" "$1.airlock~"
    awk -F: -v former="$2" -v name="${3%%:*}" '$1 != former && $1 != name' "$1" >"$1.airlock~"
    printf '%s\n' "$3" >>"$1.airlock~"
    mv -f "$1.airlock~" "$1"
}

name_of() { awk -F: -v id="$2" '$3 == id { print $1; exit }' "$1"; }

# join_group USER GROUP. A package that needs the group takes one that is there, so it may be installed later.
join_group() {
    if ! grep -q "^$2:" /etc/group; then
        free=$(awk -F: '{ used[$3] } END { for (id = 900; id in used; id--); print id }' /etc/group)
        set_entry /etc/gshadow "" "$2:!::"
        set_entry /etc/group "" "$2:x:$free:"
    fi
    for file in /etc/group /etc/gshadow; do
        if line=$(grep -s "^$2:" $file); then
            case ,${line##*:}, in
            *,"$1",*) ;;
            ,,) set_entry $file "" "$line$1" ;;
            *) set_entry $file "" "$line,$1" ;;
            esac
        fi
    done
}

# For rootless containers. A guest that is itself a container has only 65536 ids, so the usual range lies beyond them.
# There the user gets all but root's and its own: with any fewer, its containers lack the id 65534, which apt needs.
delegate_ids() {
    ranges="$1:1:$(($3 - 1))
$1:$(($3 + 1)):$((65535 - $3))"
    if grep -qs ' 4294967295$' /proc/self/uid_map; then ranges=$1:100000:65536; fi
    for file in /etc/subuid /etc/subgid; do
        touch $file
        set_entry $file "$2" "$ranges"
    done
}

create_user() {
    user=$1 id=$2 home=$3
    shell=/bin/sh
    if [ -x /bin/bash ]; then shell=/bin/bash; fi

    if ! grep -q "^$user:[^:]*:$id:$id:" /etc/passwd; then
        former_user=$(name_of /etc/passwd "$id") former_group=$(name_of /etc/group "$id")
        set_entry /etc/gshadow "$former_group" "$user:!::"
        set_entry /etc/group "$former_group" "$user:x:$id:"
        set_entry /etc/shadow "$former_user" "$user:*:::::::"
        set_entry /etc/passwd "$former_user" "$user:x:$id:$id::$home:$shell"
    fi
    delegate_ids "$user" "${former_user:-}" "$id"
    join_group "$user" docker

    mkdir -p "$home"
    chown "$id:$id" "$home"
    for file in /etc/skel/.[!.]*; do
        if [ -f "$file" ] && [ ! -e "$home/${file##*/}" ]; then
            cp "$file" "$home/"
            chown "$id:$id" "$home/${file##*/}"
        fi
    done

    # Both, whichever is installed now, so that one installed later works too.
    put /etc/sudoers.d/airlock-user 440 "$user ALL=(ALL:ALL) NOPASSWD: ALL
"
    put /etc/doas.d/airlock.conf 400 "permit nopass keepenv $user
"
    # sudo looks up the machine's own name, which Guard would refuse.
    grep -qwF "$(uname -n)" /etc/hosts || echo "127.0.1.1 $(uname -n)" >>/etc/hosts
}
