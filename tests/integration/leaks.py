"""One search for secrets, in every place where they must not be. The secrets travel only on standard input.

    search = Search(lab, "box", KEY)
    with search.watching_processes():
        search.text("responses", lab.guest("box", "log-in").output)
    search.add(*issued_meanwhile)
    search.at_rest()
    assert search.found == set()

What was sampled is kept, so a secret that is added later is looked for in it too. Only `at_rest` must come after `add`.
"""

import base64
import contextlib
import json
import os
import re
import threading
from pathlib import Path
from urllib.parse import quote

# Once its input ends, prints the arguments of each process that it has seen on the host, guests included.
_WATCH_HOST = """
import os, select, sys
print("watching", flush=True)
seen = set()
for _ in range(100_000):
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            seen.add(open(f"/proc/{pid}/cmdline", "rb").read())
        except OSError:
            pass
    if select.select([0], [], [], 0.1)[0]:
        break
print(b" ".join(seen).decode("ascii", "ignore"))
"""
_JWT = re.compile(r"eyJ[\w-]+\.[\w-]+\.([\w-]{16,})")


def forms(secret):
    """As it is, in a URL, in JSON, and anywhere within base64. A JWT's claims are no secret, but its signature is."""
    assert len(secret) >= 12 and "\n" not in secret, "a secret must be one line that no file holds by chance"
    found = set()
    for text in (secret, *_JWT.findall(secret)):
        found |= {text, quote(text, safe=""), json.dumps(text)[1:-1], text.replace("/", r"\/")}
        for before in range(3):
            # Whole groups of three bytes are encoded alike, whatever surrounds them.
            data = text.encode()[before:]
            groups = data[: len(data) // 3 * 3]
            found |= {base64.b64encode(groups).decode(), base64.urlsafe_b64encode(groups).decode()}
    return found


class Search:
    def __init__(self, lab, sandbox, *secrets):
        self.lab, self.sandbox = lab, sandbox
        self._forms, self._texts, self._in_files = set(), set(), False
        self.add(*secrets)

    def add(self, *secrets):
        self._forms.update(*map(forms, secrets))

    @property
    def found(self):
        """The places that showed a secret."""
        assert self._forms, "there is no secret to search for"
        places = {place for place, text in self._texts if any(form in text for form in self._forms)}
        return places | ({"guest files"} if self._in_files else set())

    def text(self, place, text):
        self._texts.add((place, text))

    @contextlib.contextmanager
    def watching_processes(self):
        """Samples the arguments of the host's processes, and of those that this test starts, such as Ansible's."""
        done = threading.Event()

        def watch_own():
            while not done.wait(0.1):
                self.text("process arguments", _arguments(os.getpid()))

        thread = threading.Thread(target=watch_own)
        with self.lab.background("host", "python3", "-c", _WATCH_HOST) as watcher:
            assert watcher.stdout.readline() == "watching\n"
            thread.start()
            try:
                yield
            finally:
                done.set()
                thread.join()
                watcher.stdin.close()
            arguments = watcher.stdout.read()
            assert "watching" in arguments, "the watcher did not even see itself"
            self.text("process arguments", arguments)

    def at_rest(self, *others):
        """Searches the sandbox, any `others`, their journals and the host's log."""
        grep = "LC_ALL=C grep -rlF -f - --devices=skip $(ls -d /* | grep -vxE '/(dev|proc|sys)') /dev/shm"
        for sandbox in (self.sandbox, *others):
            files = self.lab.guest(sandbox, grep, root=True, stdin="\n".join(self._forms), check=False)
            assert files.status in (0, 1), files.output
            if files.stdout:
                self._in_files = True
                print(f"{sandbox} holds a secret in:\n{files.stdout}")
            self.text("guest environment", self.lab.guest(sandbox, "cat /proc/*/environ || true", root=True).stdout)
            self.text("journal", self.lab.host(f"cat /var/log/airlock/{sandbox}/*.jsonl").stdout)
        self.text("system log", self.lab.host("journalctl --all --output=export").stdout)


def _arguments(pid):
    try:
        children = [child for task in Path(f"/proc/{pid}/task").iterdir() for child in _words(task / "children")]
        return " ".join([*_words(Path(f"/proc/{pid}/cmdline")), *map(_arguments, children)])
    except OSError:  # it has ended
        return ""


def _words(path):
    return path.read_text(errors="replace").split()
