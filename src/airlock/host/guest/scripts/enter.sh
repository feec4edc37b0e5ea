# The first of a user's command in a guest, as root: TAG USER TERMINAL SCRIPT ARGUMENT...
# Its variables start with _, since one of the same name in the sandbox's env would reach the command changed.
_tag=$1 _user=$2 _terminal=$3 _script=$4
shift 4

# By this, end.sh knows the processes of this command that have not left for a session of their own.
read -r _ _ _ _ _ _session _ </proc/$$/stat
export AIRLOCK_COMMAND="$_tag.$_session."

_known=
for _folder in "${TERMINFO:-}" "$HOME/.terminfo" /etc/terminfo /lib/terminfo /usr/share/terminfo; do
    if [ -f "$_folder/${TERM%"${TERM#?}"}/$TERM" ]; then _known=yes; fi
done
if [ -n "$TERM" ] && [ "$TERM" != dumb ] && [ -z "$_known" ]; then TERM=xterm-256color; fi

# No backend gives a user its supplementary groups. BusyBox's setpriv is a link, and cannot either.
if [ "$_user" = root ]; then
    set -- /bin/sh -c "$_script" airlock "$@"
elif [ -x /usr/bin/setpriv ] && [ ! -L /usr/bin/setpriv ]; then
    set -- /usr/bin/setpriv --reuid="$_user" --regid="$_user" --init-groups /bin/sh -c "$_script" airlock "$@"
else
    set -- /bin/su -m -s /bin/sh -c "$_script" -- "$_user" airlock "$@"
fi
[ -n "$_terminal" ] || exec "$@"

# On a terminal the command is a job of this shell, or Ctrl-Z would do nothing or leave it stopped for ever. When it
# stops, the host is told, and sends a line to have it go on. This recurs because bash leaves a loop when a job stops.
_attend() {
    kill -0 %% || exit "$1"
    printf '\033[?26026h'
    read -r _
    fg >/dev/null
    _attend $?
}
trap 'exit 255' EXIT # a shell that cannot fork gives 2, which the host would take for the command's status
PATH=/usr/bin:/bin chown "$_user" /proc/self/fd/0
trap - EXIT
trap : INT # or a shell dies of the signal that its job died of, and SSH then tells no status
set -m
exec 3>&2
[ -n "$BASH_VERSION" ] || exec 2>/dev/null # no remarks on jobs; but bash finds its terminal there
(exec "$@" 2>&3 3>&-)
_attend $?
