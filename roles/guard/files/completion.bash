# Written by Airlock. bash-completion reads this at the first Tab after `airlock`.
eval "$(_AIRLOCK_COMPLETE=bash_source airlock 2>/dev/null)"
