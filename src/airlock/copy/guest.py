"""Runs one of scripts/ in a guest, through `airlock exec`, and keeps the guest away from the caller's terminal."""

from contextlib import AbstractContextManager
from importlib.resources import files

from airlock.host import layout
from airlock.host.guest_process import KEEP_START, GuestProcess
from airlock.text import printable

SEND, RECEIVE = ((files(__package__) / "scripts" / name).read_text() for name in ("send.sh", "receive.sh"))


class Script(GuestProcess, AbstractContextManager["Script"]):
    """A running script. Once its `with` block has ended, `status` and `quoted_errors` tell how it went."""

    def __init__(self, sandbox: str, text: str, path: str, *arguments: str) -> None:
        folder = ["--cwd=/"] if path.startswith("/") else []  # the guest may have deleted the usual one
        script = ["/bin/sh", "-c", text, "airlock", path, *arguments]
        super().__init__([layout.COMMAND, "exec", sandbox, *folder, "--", *script], KEEP_START)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is KeyboardInterrupt:  # which a guest can ignore, so it is not waited for
            self.close()
        else:
            self.end(timeout=None)

    @property
    def quoted_errors(self) -> str:
        """As plain indented lines to end a message with."""
        return "".join(f"\n  {printable(line)}" for line in self.errors.splitlines())
