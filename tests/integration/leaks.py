"""One search for a secret, in every place where it must not be. The secret itself travels only on standard input."""

import contextlib
import os
import threading
from pathlib import Path

# Prints once it has seen the secret in a process's arguments on the host, guests included.
_WATCH_HOST = """
import os, select, sys
secret = sys.stdin.readline().strip().encode()
print("watching", flush=True)
for _ in range(100_000):
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            if secret in open(f"/proc/{pid}/cmdline", "rb").read():
                sys.exit(print("found"))
        except OSError:
            pass
    if select.select([0], [], [], 0.1)[0]:
        break
"""


class Search:
    def __init__(self, lab, sandbox, secret):
        self.lab, self.sandbox, self.secret = lab, sandbox, secret
        self.found = set()

    def text(self, place, text):
        if self.secret in text:
            self.found.add(place)

    @contextlib.contextmanager
    def watching_processes(self):
        """Samples the arguments of the host's processes, and of those that this test starts, such as Ansible's."""
        done = threading.Event()

        def watch_own():
            while not done.wait(0.1):
                self.text("process arguments", _arguments(os.getpid()))

        thread = threading.Thread(target=watch_own)
        with self.lab.background("host", "python3", "-c", _WATCH_HOST) as watcher:
            print(self.secret, file=watcher.stdin, flush=True)
            assert watcher.stdout.readline() == "watching\n"
            thread.start()
            try:
                yield
            finally:
                done.set()
                thread.join()
                watcher.stdin.close()
            if watcher.stdout.read():
                self.found.add("process arguments")

    def at_rest(self):
        grep = "grep -rlF -f - --devices=skip $(ls -d /* | grep -vxE '/(dev|proc|sys)') /dev/shm"
        files = self.lab.guest(self.sandbox, grep, root=True, stdin=self.secret, check=False)
        assert files.status in (0, 1), files.output
        if files.stdout:
            self.found.add("guest files")
        self.text("guest environment", self.lab.guest(self.sandbox, "cat /proc/*/environ || true", root=True).stdout)
        self.text("journal", self.lab.host(f"cat /var/log/airlock/{self.sandbox}/*.jsonl").stdout)
        self.text("system log", self.lab.host("journalctl --all --output=export").stdout)


def _arguments(pid):
    try:
        children = [child for task in Path(f"/proc/{pid}/task").iterdir() for child in _words(task / "children")]
        return " ".join([*_words(Path(f"/proc/{pid}/cmdline")), *map(_arguments, children)])
    except OSError:  # it has ended
        return ""


def _words(path):
    return path.read_text(errors="replace").split()
