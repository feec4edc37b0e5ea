# Makes the copy in $staging, and moves it into place only once it is whole.

held_copy() { [ ! -d "$workspace" ] || cat "$store/id" 2>/dev/null || true; }

# prepare USER, as root. Prints the KiB that are free.
prepare() {
    rm -rf "$staging"
    mkdir -p "$staging"
    chown "$1" "$staging"
    df -Pk "$staging" | awk 'END { print $(NF - 2) }'
}

# As the user. The host's setup.sh calls the functions below.
unpack() {
    read -r _ || exit 0
    cd "$staging"
    trap '[ $? = 0 ] || rm -rf "$staging/workspace" "$staging/store"' EXIT
    tar -xf -
    mkdir -p workspace store/refs
    . ./setup.sh
}

# check_out ID COMMIT PATH...: those files came as they are, and git leaves them if they are right.
check_out() (
    id=$1 commit=$2
    shift 2
    cd workspace
    export GIT_DIR=../store GIT_WORK_TREE=.
    git update-index --add --info-only -- "$@"
    git -c checkout.workers=0 read-tree --reset -u "$commit"
    echo "$commit" >../store/files
    echo "$id" >../store/id
)

# For the repositories that the agent makes.
name_author() {
    git config --global user.name >/dev/null || git config --global user.name "$1"
    git config --global user.email >/dev/null || git config --global user.email "$2"
}

make_folder() { mkdir -p "workspace/$1"; }

# open_repository PATH PACK whole|partial
open_repository() (
    cd "workspace/$1"
    mkdir -p .git/refs .git/objects/pack
    git init --quiet
    ln "$staging/store/objects/pack/pack-$2".* .git/objects/pack
    [ "$3" = whole ] || : >".git/objects/pack/pack-$2.promisor"
    # The store's index knows the files that were just written, which spares git reading them again.
    [ -n "$1" ] || cp "$staging/store/index" .git/index
    git read-tree --reset "$(git rev-parse --quiet --verify HEAD || git hash-object -t tree /dev/null)"
    [ ! -f .git/airlock/staged ] || git update-index -z --index-info <.git/airlock/staged
    [ ! -f .git/airlock/sparse ] || git update-index --skip-worktree -z --stdin <.git/airlock/sparse
    rm -rf .git/airlock
    # With the repository's own hooks folder, where git-lfs puts its hooks as it fills its store.
    command git update-index -q --refresh || true
)

# As root. What was there before is moved aside, never deleted.
move_in() {
    [ -f "$staging/store/id" ] || fail "the copy did not arrive"
    rm -rf "$store"
    if [ -e "$workspace" ] && ! rmdir "$workspace" 2>/dev/null; then
        mv "$workspace" "$workspace.before-$(date -u +%Y%m%d-%H%M%S)"
    fi
    mv "$staging/workspace" "$workspace"
    flush "$workspace"
    mv "$staging/store" "$store"
    rm -rf "$staging"
    flush "$store"
}
