"""TLS with no server name, from a real client through a real Guard."""

import ssl

import pytest

from tests.wire.guard import connect


def test_on_port_443_the_origin_sees_only_a_client_that_names_it(guard, world):
    def greet(sock):
        sock.sendall(b"hello")

    web, cache = (world.serve("files.test", port, greet, context=world.tls("files.test")) for port in (443, 6379))
    guard.configure(allow=["files.test"])
    context = ssl.create_default_context(cadata=world.authority.certificate)
    context.check_hostname = False

    def greeting(port, name):
        with context.wrap_socket(connect("files.test", port), server_hostname=name) as sock:
            return sock.recv(16)

    with pytest.raises(ConnectionResetError):
        greeting(443, None)
    guard.event(reason="name_mismatch", host="files.test", port=443)
    assert web.connections == 0
    assert greeting(443, "files.test") == greeting(6379, None) == b"hello"
    assert (web.connections, cache.connections) == (1, 1)
