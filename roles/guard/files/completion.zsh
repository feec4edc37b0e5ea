#compdef airlock
# Written by Airlock. zsh runs this at the first Tab after `airlock`, which it must answer too.
eval "$(_AIRLOCK_COMPLETE=zsh_source airlock 2>/dev/null)"
(( $+functions[_airlock_completion] )) && _airlock_completion "$@"
