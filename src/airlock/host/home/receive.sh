# receive.sh ENTRY...: runs as the guest's user, with the archive on standard input. POSIX sh only.
#
# A file replaces only what Airlock or the image put there. `given` remembers the checksums of that, and lies in the
# guest so that a snapshot restores it with the files. Each file arrives by a rename, so this can be killed at any step.
set -eu
umask 022
export LC_ALL=C PATH=/usr/local/bin:/usr/bin:/bin
cd "$HOME"
state=$HOME/.local/state/airlock
given=$state/home-files
mkdir -p "$state"
find "$state" -maxdepth 1 -name 'arriving.*' -mmin +10 -exec rm -rf {} +
stage=$(mktemp -d "$state/arriving.XXXXXX")
trap 'rm -rf "$stage"' EXIT
base64 -d | tar -xmf - -C "$stage"

is_absent() { [ ! -e "$1" ] && [ ! -L "$1" ]; }
place() { mkdir -p "${1%/*}" && mv -f "$stage/files/$1" "$1"; }

# sums FOLDER: those of the new files' namesakes there.
sums() {
    while IFS= read -r line; do
        if [ -f "$1/${line#*  }" ]; then printf '%s\0' "${line#*  }"; fi
    done <"$stage/new" | (cd "$1" 2>/dev/null && xargs -0 -r sha256sum 2>/dev/null) || true
}

# only_in FILE OTHER: the lines that OTHER lacks. The empty line is for BusyBox, to which no pattern matches all.
only_in() { echo >>"$2" && { grep -vxFf "$2" "$1" || true; }; }

sums . >"$stage/present"
{ cat "$given" 2>/dev/null || true; } >"$stage/before"
{ cat "$stage/before" "$stage/seeded" && sums /etc/skel; } >"$stage/replaceable"
only_in "$stage/new" "$stage/present" >"$stage/differing"
# A file that a power cut had left empty would pass for one that the guest changed.
[ ! -s "$stage/differing" ] || sync -f "$stage" 2>/dev/null || true

# The first time, one rename brings a whole folder.
for entry; do
    if is_absent "./$entry" && [ -e "$stage/files/$entry" ]; then place "./$entry" || true; fi
done

: >"$stage/kept"
while IFS= read -r line; do
    path=${line#*  }
    if [ ! -e "$stage/files/$path" ]; then
        printf 'copied %s\n' "$path"
    elif { is_absent "$path" || { [ -f "$path" ] && [ ! -L "$path" ] &&
        grep -qxF -e "$(sha256sum "$path" || echo unreadable)" "$stage/replaceable"; }; } && place "$path"; then
        printf 'copied %s\n' "$path"
    elif ! grep -qxF -e "$line" "$stage/before"; then # or else the guest has had this version, and misses nothing
        printf 'kept %s\n' "$path"
        printf '%s\n' "$line" >>"$stage/kept"
    fi
done <"$stage/differing"

{ cat "$stage/before" && only_in "$stage/new" "$stage/kept"; } | sort -u >"$stage/after"
sync "$stage/after" 2>/dev/null || true
mv -f "$stage/after" "$given"
