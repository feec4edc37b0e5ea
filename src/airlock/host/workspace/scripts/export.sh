# Tells the host what the workspace holds: a list of names, an empty line, and a pack of what the host lacks.
# It runs as root, so that no file is closed to it, and adds nothing to the workspace's own repositories.
#
# A path is one line here, escaped as git prints it and without git's quotes. A repository's ends in /.

export GIT_OPTIONAL_LOCKS=0
export GIT_AUTHOR_NAME=airlock GIT_AUTHOR_EMAIL=airlock GIT_COMMITTER_NAME=airlock GIT_COMMITTER_EMAIL=airlock

stored() { git -C "$workspace" --git-dir="$store" --work-tree="$workspace" "$@"; }
unquoted() { sed 's/^"\(.*\)"$/\1/' "$@"; }
enter() { folder=$workspace$(printf "/$(printf %s "$1" | sed 's/%/%%/g; s/\\"/\\042/g')") && cd -P "$folder" 2>/dev/null; }
is_repository() { git --git-dir=.git rev-parse --git-dir >/dev/null 2>&1; }
# A file that goes or changes just as git reads it fails the command, and a busy guest has many.
insist() { "$@" 2>/dev/null || "$@" 2>/dev/null || "$@"; }
is_ours() { git config airlock.copied >/dev/null; }
unpushed() { git rev-list -1 --branches $(git rev-parse --quiet --verify HEAD) $(stashes) $(worktree_heads) --not --remotes --; }
stashes() { git rev-list --walk-reflogs refs/stash -- 2>/dev/null || true; }
worktree_heads() { git worktree list --porcelain | sed -n '/^HEAD 0*$/d; s/^HEAD //p'; }
asked() { printf '%s\n' "$request" | sed -n "s/^$1 //p"; }

# export_work files|all. Each line of the input is a topic and a value: base, attributes, have, shallow or ignore.
export_work() {
    request=$(cat) base=$(asked base)
    [ -d "$workspace" ] || fail "$workspace is gone"
    workspace=$(cd -P "$workspace" && pwd)
    if [ ! -f "$store/HEAD" ]; then
        git init --quiet --bare --object-format="$([ "${#base}" = 64 ] && echo sha256 || echo sha1)" "$store"
        mkdir -p "$store/info" && asked attributes >"$store/info/attributes"
    fi
    work=$(mktemp -d "$store/work.XXXXXX") || fail "the guest's disk is full; delete something there"
    trap 'rm -rf "$work"' EXIT
    for topic in have shallow ignore; do asked "$topic" >"$work/$topic"; done
    for list in tracked untracked repositories names; do : >"$work/$list"; done

    find_files ""
    commit_files "$base"
    number=0
    while IFS= read -r path; do
        number=$((number + 1))
        describe_repository "$path" "$1" >>"$work/names" </dev/null
        if [ -e "$work/objects.$number" ]; then alternates=${alternates:+$alternates:}$work/objects.$number; fi
    done <"$work/repositories"

    sort -u -o "$work/shallow" "$work/shallow"
    export GIT_ALTERNATE_OBJECT_DIRECTORIES="${alternates-}" GIT_SHALLOW_FILE="$work/shallow"
    stored cat-file --batch-check='^%(objectname)' <"$work/have" >"$work/had"
    echo "files $files"
    sed 's/^/shallow /' "$work/shallow"
    cat "$work/names"
    echo
    { echo "$files" && awk '$1 == "ref" { print $2 }' "$work/names" && sed -n '/^\^/p' "$work/had"; } |
        stored pack-objects --quiet --revs --stdout --window=0 --delta-base-offset --missing=allow-any
}

# find_files PATH [submodule]: what git tracks there or does not ignore, and the same in each repository below.
find_files() (
    enter "$1" && [ "$PWD/" = "$folder" ] || exit 0
    if is_repository; then
        printf '%s\n' "$1" >>"$work/repositories"
        export GIT_DIR=.git GIT_WORK_TREE=.
        # One that the agent has only checked out is no change, and would be in the way of the owner's own.
        if [ "${2-}" = submodule ] && ! is_ours && [ -z "$(git status --porcelain; unpushed)" ]; then exit 0; fi
    elif [ -d .git/objects ]; then
        fail "the repository in $folder is damaged; repair it, or move its .git away"
    else
        export GIT_DIR="$store" GIT_WORK_TREE=. GIT_INDEX_FILE="$work/none"
    fi
    here=$(mktemp "$work/here.XXXXXX")
    ignore=$work/ignore && [ -z "$1" ] || ignore=/dev/null
    git ls-files --stage >"$here"
    git ls-files --others --exclude-standard --exclude-from="$ignore" >>"$here"
    unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
    prefix=$1 work=$work awk -F '\t' '{
        path = $NF
        if (path ~ /^"/) path = substr(path, 2, length(path) - 2)
        path = ENVIRON["prefix"] path
        if (NF == 2 && $1 ~ /^160000/) print "submodule " path "/"
        else if (path ~ /\/$/) print "other " path
        else print path >>(ENVIRON["work"] (NF == 2 ? "/tracked" : "/untracked"))
    }' "$here" >"$here.below"
    sort -u -o "$here.below" "$here.below"
    while IFS= read -r line; do find_files "${line#* }" "${line%% *}" </dev/null; done <"$here.below"
)

# commit_files BASE sets $files. A file of BASE stays in for as long as it exists, even if git ignores it by now.
commit_files() {
    files=$(cat "$store/files" 2>/dev/null || true)
    empty=$(stored hash-object -t tree /dev/null)
    export GIT_INDEX_FILE="$work/index"
    [ ! -f "$store/index" ] || cp -p "$store/index" "$work/index"
    stored read-tree --reset "$(stored rev-parse --quiet --verify "$1^{tree}" || echo "${files:-$empty}")"
    # Each new name enters with an object that does not exist, and `add --update` then reads the file or drops the name.
    for list in tracked untracked; do
        stored ls-files >"$work/indexed"
        unquoted "$work/indexed" | awk -v unread="$(echo "$empty" | sed 's/./1/g')" '
            FILENAME != ARGV[2] { indexed[$0]; next }
            !($0 in indexed) { print "100644 " unread "\t\"" $0 "\"" }' - "$work/$list" >"$work/new"
        complaint=$(stored update-index --index-info <"$work/new" 2>&1) && [ -z "$complaint" ] ||
            fail "git cannot carry a name; rename it: $complaint"
    done
    insist stored -c core.filemode=true -c core.symlinks=true add --update
    tree=$(stored write-tree)
    unset GIT_INDEX_FILE
    if [ -z "$files" ] || [ "$tree" != "$(stored rev-parse "$files^{tree}")" ]; then
        files=$(stored commit-tree -m Files ${files:+-p "$files"} "$tree")
    fi
    echo "$files" >"$work/files"
    flush "$store"
    mv -f "$work/index" "$work/files" "$store"
}

# describe_repository PATH files|all. With the files goes only the top one's HEAD. A mere clone is left out.
describe_repository() (
    enter "$1"
    export GIT_DIR=.git GIT_WORK_TREE=.
    [ -z "$1" ] || { [ "$2" = all ] && { is_ours || [ -n "$(unpushed)" ]; }; } || exit 0
    common=$(cd -P "$(git rev-parse --git-common-dir)" && pwd)
    ln -s "$common/objects" "$work/objects.$number"
    [ ! -f "$common/shallow" ] || cat "$common/shallow" >>"$work/shallow"
    [ -z "$(find "$common/objects" -name '*.promisor')" ] || echo partial

    printf 'repository %s\n' "$1"
    git rev-parse --quiet --verify HEAD | sed 's/.*/ref & head/'
    [ "$2" = all ] || exit 0
    git for-each-ref --format='ref %(objectname) %(refname:lstrip=1)' refs/heads refs/tags
    stashes | awk '{ print "ref " $1 " stash/" NR - 1 }'
    commit_everything now "$([ -z "$1" ] && echo "$work/ignore" || echo /dev/null)"
    if [ -d .git ]; then describe_worktrees; fi
    [ ! -d "$common/lfs/objects" ] || commit_lfs
)

# Agents keep them in ignored folders, and outside the workspace.
describe_worktrees() (
    count=0
    for GIT_DIR in "$common"/worktrees/*; do
        count=$((count + 1))
        if [ -f "$GIT_DIR/gitdir" ] && worktree=$(cat "$GIT_DIR/gitdir") && cd "$GIT_DIR" && cd "${worktree%/.git}" 2>/dev/null; then
            commit_everything "worktrees/$count" /dev/null
        else
            git rev-parse --quiet --verify HEAD 2>/dev/null | sed "s,.*,ref & worktrees/$count,"
        fi
    done
)

# commit_everything NAME IGNORED: as `git add --all` and `git commit` would, but in the store.
# The same files give the same commit.
commit_everything() (
    head=$(git rev-parse --quiet --verify HEAD || true) index=$(git rev-parse --git-path index)
    date=$(GIT_DIR=$store git log -1 --format='%ct +0000' "$files" --)
    export GIT_INDEX_FILE="$work/draft" GIT_AUTHOR_DATE="$date" GIT_COMMITTER_DATE="$date"
    export GIT_OBJECT_DIRECTORY="$store/objects" GIT_ALTERNATE_OBJECT_DIRECTORIES="$work/objects.$number"
    rm -f "$GIT_INDEX_FILE"
    [ ! -f "$index" ] || cp -p "$index" "$GIT_INDEX_FILE"
    insist add_everything "$2"
    tree=$(git write-tree --missing-ok)
    if [ -z "$head" ] || [ "$tree" != "$(git rev-parse "$head^{tree}")" ]; then
        GIT_AUTHOR_NAME=$(git config user.name || echo airlock) GIT_AUTHOR_EMAIL=$(git config user.email || echo airlock)
        head=$(git commit-tree -m "Work that was not committed" ${head:+-p "$head"} "$tree")
    fi
    echo "ref $head $1"
)

# Unlike `git add --all`, this passes over a repository that is no submodule.
add_everything() {
    git -c core.safecrlf=false add --update &&
        git ls-files -z --others --exclude-standard --exclude-from="$1" >"$work/new" &&
        git -c core.safecrlf=false update-index --add --remove --replace -z --stdin <"$work/new"
}

commit_lfs() (
    chown -R "$(stat -c %u:%g "$common")" "$common/lfs"  # its filter has just run as root
    cd "$common/lfs/objects"
    export GIT_DIR="$store" GIT_INDEX_FILE="$work/lfs.$number"
    git add --all --force
    tree=$(git write-tree)
    echo "ref $tree lfs"
)
