# receive.sh TARGET LABEL STAGE: takes the archive of inward.py. POSIX sh only: Alpine has BusyBox.
# It unpacks into a hidden folder named STAGE on the target's disk, and then merges that into the target. Each thing gets
# its name by a rename within its own folder, so a name holds either the old thing or the whole new one.
set -u
unset TAR_OPTIONS
target=$1 label=$2 hidden=$3 stage='' draft='' status=0

exists() { [ -e "$1" ] || [ -L "$1" ]; }
is_folder() { [ -d "$1" ] && [ ! -L "$1" ]; }
remove() { rm -rf "$1" 2>/dev/null || { chmod -R u+rwx "$1" && rm -rf "$1"; }; }

refuse() {
    printf '%s: %s\n' "$1" "$2" >&2
    status=1
    return 1
}

# put NEW PLACE [COMMAND]: COMMAND DRAFT PLACE runs just before the rename.
put() {
    draft=${2%/*}/$hidden.draft
    if ! { mv -T "$1" "$draft" && ${3:-true} "$draft" "$2" && mv -fT "$draft" "$2"; }; then
        remove "$draft"
        refuse "$2" "it could not be written"
    fi
}

# A new file takes over the owner, group and mode of the old one, but no set-user-id bit.
inherit() {
    old=$(stat -c '%u:%g %a' "$2") && chown "${old% *}" "$1" && chmod "$(printf %o $((0${old#* } & 0777)))" "$1"
}

make_read_only() { chmod u-w "$1"; }

merge_folder() {
    if is_folder "$2"; then
        chmod u+rwx "$1"
        for child in "$1"/* "$1"/.[!.]* "$1"/..?*; do
            if exists "$child"; then merge "$child" "$2/${child##*/}"; fi
        done
    elif exists "$2"; then
        refuse "$2" "a folder cannot replace a file or a link; remove it first"
    elif [ -w "$1" ]; then
        put "$1" "$2"
    else
        chmod u+w "$1" # or it could not move to another folder
        put "$1" "$2" make_read_only
    fi
}

merge_file() {
    if [ -L "$2" ]; then
        # As cp does, write where the link leads. The dot keeps a final newline in that name.
        if [ -e "$2" ] && real=$(readlink -fn "$2" && echo .); then
            merge "$1" "${real%.}"
        else
            refuse "$2" "it is a link that leads nowhere; remove it first"
        fi
    elif [ -w "$2" ]; then
        put "$1" "$2" inherit
    else
        refuse "$2" "it is read-only; change its mode, or remove it first"
    fi
}

# merge NEW PLACE
merge() {
    if is_folder "$1"; then
        merge_folder "$1" "$2"
    elif [ -e "$2" ] && [ ! -f "$2" ] && [ ! -L "$2" ]; then
        refuse "$2" "a file cannot replace a folder, a FIFO, a device or a socket; remove it first"
    elif [ -L "$1" ] || ! exists "$2"; then
        put "$1" "$2"
    else
        merge_file "$1" "$2"
    fi
}

destination=$target
if [ -d "$target" ]; then destination=${target%/}/$label; fi
asked=$destination
while [ "$destination" != "${destination%/}" ]; do destination=${destination%/}; done
if is_folder "$destination"; then folder=$destination/; else folder=${destination%/*}/; fi
[ -d "$folder" ] || refuse "$folder" "there is no such folder; make it first" || exit
[ -w "$folder" ] || refuse "$folder" "the guest's user cannot write there; copy to another folder" || exit

trap 'remove "$stage"; remove "$draft"' EXIT
trap 'exit 1' HUP INT PIPE TERM
stage=$folder$hidden
mkdir -m 700 "$stage" || exit
(cd -P "$stage" && umask 0 && tar -xmof - && [ -f finish ] && . ./finish) ||
    refuse "$destination" "nothing was changed, since the copy did not arrive whole" || exit

[ "$asked" = "$destination" ] || is_folder "$stage/new" || refuse "$asked" "there is no such folder; make it first" || exit
if exists "$stage/new"; then merge "$stage/new" "$destination"; fi
exit "$status"
