# Ends what is left of a command whose caller is gone: TAG. See enter.sh.
PATH=/usr/bin:/bin
left=
for process in /proc/[0-9]*; do
    read -r stat <"$process/stat" || continue
    stat=${stat##*) }
    stat=${stat#* * * }
    case $(tr '\0' ' ' <"$process/environ") in
    *"AIRLOCK_COMMAND=$1.${stat%% *}."*) left="$left ${process#/proc/}" ;;
    esac
done
[ -n "$left" ] || exit 0

for signal in TERM HUP CONT; do kill -s $signal $left; done
for _ in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15; do
    alive=
    for process in $left; do
        if [ -e "/proc/$process/cwd" ]; then alive="$alive $process"; fi
    done
    [ -n "$alive" ] || exit 0
    sleep 0.2
done
kill -s KILL $alive
