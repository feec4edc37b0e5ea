# Attempts for `airlock probe`, with whichever client the image has. Each prints what came back, or no-client.

look_up() {
    have getent || { echo no-client; return; }
    getent hosts "$1" || true
}

# HOST PORT TEXT: with no text, connect and hang up.
send() {
    if have bash; then
        timeout 30 bash -c 'exec 3<>"/dev/tcp/$1/$2" && [ -n "$3" ] && printf %s "$3" >&3 && sed "/^.\$/q" <&3' _ "$@" || true
    elif have nc; then
        printf %s "$3" | timeout 30 nc -w 3 "$1" "$2" | head -n 40 || true
    else
        echo no-client
    fi
}

# HOST:PORT METHOD TARGET TEXT PROXY: the guest's trust in Guard's CA is not what is being tried.
send_tls() {
    if have curl; then
        curl -q --silent --insecure --globoff --http1.1 --max-time 30 --head --request "$2" --proxy "$5" "https://$1$3" || true
    elif have openssl; then
        printf %s "$4" | timeout 30 openssl s_client -quiet -connect "$1" ${5:+-proxy "$5"} | head -n 40 || true
    else
        echo no-client
    fi
}
