"""Follows a page of the manual section by section, as its reader would. tests/lab/page.py has the notation."""

import re
import time
from collections.abc import Mapping, Sequence
from typing import Protocol

from .page import Block, Command, File, steps
from .terminal import DETACH, PROMPT, Terminal

PASSWORD = "lab-password"  # of every user, and of every Vault
PS1 = rf"[$?]{PROMPT} "
LONG = 3600  # seconds, for a play that prepares images on a busy machine

_VENV = r"(?:\(\S+\) )?"  # an active one puts its name before the prompt
_PROMPT_OR_QUESTION = re.compile(rf"{_VENV}\[(\d+)\]{PROMPT} |(?:password for \w+|(?:BECOME|Vault) password): ")


class Typist(Protocol):
    """Whoever is behind a prompt."""

    def run(self, line: str, said: Sequence[str]) -> tuple[bool, str]:
        """Whether it succeeded, and its output."""


class Shell:
    """A user in a terminal whose prompt is `PS1`. They give their password when they are asked."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        terminal.resize(50, 200)

    def run(self, line: str, said: Sequence[str] = ()) -> tuple[bool, str]:
        self._terminal.enter(line)
        self._terminal.expect(re.compile("\n"))
        if said:
            self._talk(said)
        output = ""
        while True:
            text = self._terminal.expect(_PROMPT_OR_QUESTION, LONG)
            (found,) = _PROMPT_OR_QUESTION.finditer(text)
            if found[1]:
                return found[1] == "0", output + text[: found.start()]
            output += "".join(text.rpartition("\n")[:2])
            self._terminal.enter(PASSWORD)

    def _talk(self, said: Sequence[str]) -> None:
        """To Claude Code, whose model is the lab's."""
        self._terminal.expect("mode on", LONG)
        for line in said:
            if line.startswith("> "):
                self._terminal.type(f"\x1b[200~{line[2:]}\x1b[201~")
                self._terminal.expect(line[2:], LONG)
                time.sleep(1)  # or Enter counts as part of the paste
                self._terminal.enter("")
                self._terminal.expect("The tool said:", LONG)
            else:
                self._terminal.type(DETACH)


class Reader:
    """`typists` go by their prompts, and the first of them writes the files."""

    def __init__(self, blocks: Sequence[Block], typists: Mapping[str, Typist], stand_ins: Mapping[str, str]) -> None:
        self.unread = list(blocks)
        self._typists = typists
        self._real = dict(stand_ins)  # for the keys, addresses and ids that are printed

    def follow(self, section: str) -> None:
        """Do all that the next section prints, and then fail for each command that went otherwise than it shows."""
        assert self.unread[0].section == section
        wrong = []
        while self.unread and self.unread[0].section == section:
            wrong += [self._do(step) for step in steps(self.unread.pop(0))]
        assert not any(wrong), "\n".join(filter(None, wrong))

    def _do(self, step: File | Command) -> str:
        if isinstance(step, File):
            escaped = step.text.replace("\\", r"\\").replace("'", r"\'").replace("\n", r"\n")
            step = Command(next(iter(self._typists)), f"install -Dm644 <(printf %s $'{escaped}') {step.path}")
        line = step.line
        for printed, real in self._real.items():
            line = line.replace(printed, real)
        succeeded, output = self._typists[step.prompt].run(line, step.said)
        print(f"{step.prompt} {line}\n{output}", flush=True)
        ids = step.match(output)
        self._real |= ids or {}
        if succeeded != step.succeeds:
            return f"`{step.line}` {'succeeded' if succeeded else 'failed'}:\n{output}"
        if "[WARNING]" in output:
            return f"`{step.line}` makes Ansible warn:\n{output}"
        return f"`{step.line}` does not print what the page shows, but:\n{output}" if ids is None else ""
