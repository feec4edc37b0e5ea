"""Requests to a stand-in for Incus, on a socket of the test's own."""

import json
import socketserver
import threading
from http.server import BaseHTTPRequestHandler

import pytest

from airlock.library.backend import Failure, asking_once, query

SYNC = json.dumps({"type": "sync", "metadata": {"text": "a\r\n\r\nb" * 50_000}}).encode()


@pytest.fixture
def incus(monkeypatch, tmp_path):
    """It gives `answer`, and notes what it was `asked`."""

    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            server.asked.append((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n" + server.answer)

    monkeypatch.setenv("INCUS_DIR", ".")
    monkeypatch.chdir(tmp_path)  # a socket's path is short
    with socketserver.UnixStreamServer("unix.socket", Handler) as server:
        server.answer, server.asked, server.timeout = SYNC, [], 10
        (serving := threading.Thread(target=server.handle_request)).start()
        yield server
        serving.join()


def test_a_long_answer_arrives_whole(incus):
    assert query("/instances/box?project=airlock", "PUT", {"a": "ü"}) == json.loads(SYNC)["metadata"]
    assert incus.asked == [("/1.0/instances/box?project=airlock", b'{"a": "\\u00fc"}')]


def test_a_path_stays_a_path(incus):
    query("/instances/a b\r\nc", "PUT")
    assert incus.asked == [("/1.0/instances/a%20b%0D%0Ac", b"")]


@pytest.mark.parametrize("length", [0, 1000])
def test_an_answer_that_is_cut_short_is_a_failure(incus, length):
    incus.answer = SYNC[:length]
    with pytest.raises(Failure, match="Incus does not answer"):
        query("/instances/box", "PUT")


def test_only_a_get_is_asked_once_and_only_within_the_block(monkeypatch):
    def request(method, path, body):
        asked.append(method)
        return {"type": "sync", "metadata": len(asked)}

    asked = []
    monkeypatch.setattr(f"{query.__module__}._request", request)
    with asking_once():
        assert [query("/a"), query("/b"), query("/a"), query("/a", "PUT"), query("/a", "PUT")] == [1, 2, 1, 3, 4]
    assert [query("/a"), query("/a")] == [5, 6]
