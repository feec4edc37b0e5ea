# Comes before each of the other scripts, which run in the guest. POSIX sh only: Alpine has BusyBox.
# $workspace is the copy. $store is Airlock's own repository beside it, which holds the copy's files byte for byte.
set -eu
umask 022
cd /
export LC_ALL=C PATH="$PATH:/usr/local/bin:/usr/bin:/bin"
workspace=$1 store=$2 staging=$2.new
shift 2

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

git() {
    command git -c 'safe.directory=*' -c core.fsmonitor=false -c core.hooksPath=/dev/null -c core.splitIndex=false \
        -c core.quotePath=true -c core.bigFileThreshold=8m -c core.packedGitWindowSize=8m -c core.packedGitLimit=32m \
        -c core.fsync=added -c core.fsyncMethod=batch "$@"
}

flush() { sync -f "$1" 2>/dev/null || sync; }
