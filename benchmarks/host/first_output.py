"""first_output.py USER WORD COMMAND: the seconds until a command, typed by that user in a terminal, prints the word."""

import fcntl
import os
import pty
import pwd
import struct
import sys
import termios
import time
from contextlib import suppress

user, word, command = pwd.getpwnam(sys.argv[1]), sys.argv[2].encode(), sys.argv[3]
os.initgroups(user.pw_name, user.pw_gid)
os.setgid(user.pw_gid)
os.setuid(user.pw_uid)
environment = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": user.pw_dir, "TERM": "xterm-256color"}

start, seen, screen = time.monotonic(), 0.0, b""
child, terminal = pty.fork()
if not child:
    fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    os.execve("/bin/sh", ["sh", "-c", command], environment)
with suppress(OSError):  # which is how a terminal ends
    while data := os.read(terminal, 4096):
        screen += data
        if not seen and word in screen:
            seen = time.monotonic()
if os.waitpid(child, 0)[1] or not seen:
    sys.exit(screen.decode(errors="replace"))
print(seen - start)
