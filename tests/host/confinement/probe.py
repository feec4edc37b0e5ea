"""Reads a list of targets, and writes those that it reaches. Given two FIFOs, it serves them for ever."""

import ctypes
import json
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

IO_URING_SETUP = 425


def attempt(kind, address="", port=0):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    match kind:
        case "tcp":
            socket.create_connection((address, int(port)), 5).close()
        case "udp":  # it counts as reached if the kernel takes the datagram
            with socket.socket(family, socket.SOCK_DGRAM) as link:
                link.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
                link.sendto(b"from user %d" % os.getuid(), (address, int(port)))
        case "unix":
            with socket.socket(socket.AF_UNIX) as link:
                link.connect(address.replace("@", "\0"))
        case "pair":
            socket.socketpair(type=socket.SOCK_DGRAM)[0].connect(address)
        case "vsock":
            socket.socket(socket.AF_VSOCK).close()
        case "io_uring":
            os.close(ctypes.CDLL(None).syscall(IO_URING_SETUP, 1, ctypes.create_string_buffer(120)))
        case "name":
            socket.getaddrinfo(address, None)
        case "memory":
            bytearray(b"x") * (int(address) << 20)
        case _:
            raise ValueError(kind)


def reaches(target):
    try:
        attempt(*target.split())
    except OSError:
        return False
    return True


def reached(text):
    targets = json.loads(text)
    with ThreadPoolExecutor(24) as threads:
        return json.dumps([target for target, ok in zip(targets, threads.map(reaches, targets), strict=True) if ok])


os.closerange(3, 64)  # Guard's sockets
while sys.argv[1:]:
    answer = reached(Path(sys.argv[1]).read_text())
    Path(sys.argv[2]).write_text(answer)
print(reached(sys.stdin.read()))
