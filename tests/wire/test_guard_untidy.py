"""What curl accepts from an untidy origin, it also gets through Guard."""

from tests.unit.guard.test_untidy_responses import CHUNKED, OK, ONE_READING, TWO_READINGS
from tests.wire.models import HOST, KEY, PLACEHOLDER, URL, configure_model


def test_curl_gets_each_response_with_one_reading_and_none_with_two(guard, world):
    site = world.site("files.test")
    guard.configure(allow=["files.test"])

    def fetch(data):
        site.routes["/"] = lambda seen: seen.socket.sendall(data)
        done = guard.run("curl", "-fs", "http://files.test/")
        return done.returncode == 0 and done.stdout

    assert {name: fetch(data) for name, (data, *_) in ONE_READING.items()} == dict.fromkeys(ONE_READING, "ok")
    assert {name: fetch(data) for name, data in TWO_READINGS.items()} == dict.fromkeys(TWO_READINGS, False)


def ask_model(guard):
    return guard.run("curl", "-sSi", "--http1.1", "-d{}", f"-Hx-api-key: {PLACEHOLDER}", URL).stdout


def test_an_echo_of_the_key_is_found_in_the_mended_form(guard, world):
    key = KEY.encode()
    head = OK + b"X-Folded: a\r\n %s\r\nX-Spaced : \x01%s\r\nSet-Cookie : a=b\r\n%s x: a\r\n" % (key, key, key)
    chunks = b"5 \n%s\n%x; %s\r\n%s\r\n0\r\nX-Late: a\r\n %s\r\n\r\n" % (key[:5], len(key) - 5, key, key[5:], key)
    world.site(HOST).routes["/v1/messages"] = lambda seen: seen.socket.sendall(head + CHUNKED + chunks)
    configure_model(guard)
    shown = ask_model(guard)
    assert KEY not in shown and "cookie" not in shown.lower()
    assert f"X-Folded: a {PLACEHOLDER}\nX-Spaced: {PLACEHOLDER}\n" in shown
    assert f"\n\n{PLACEHOLDER}x-late: a {PLACEHOLDER}\n" in shown
