"""Services of the host, on every address: HTTP on two ports, an echo over UDP, and an abstract Unix socket."""

import socket
import threading
from contextlib import suppress


def answer(listener):
    while True:
        with suppress(OSError), listener.accept()[0] as link:
            link.recv(4096)
            link.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 14\r\n\r\nfrom the host\n")


abstract = socket.socket(socket.AF_UNIX)
abstract.bind("\0confinement")
abstract.listen()
web = [socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True) for port in (8001, 8002)]
for each in (abstract, *web):
    threading.Thread(target=answer, args=[each]).start()
echo = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
echo.bind(("::", 8001))
while True:
    data, sender = echo.recvfrom(100)
    print(data.decode(), flush=True)
    with suppress(OSError):
        echo.sendto(data, sender)
