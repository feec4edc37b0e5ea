"""A page of the manual, as steps that a test can follow. tests/lab/reader.py follows them.

A `console` block is a transcript. A line that starts with a prompt, such as `$` or `ann@host$`, is a command, which
must succeed unless its comment starts with "refused". `> words` is said to the agent that the command starts, and
`^\\` detaches from it. The other lines are all of its output, in which `…` stands for any text, and ids, hashes and
times for others of their shape. If no output is shown, none is checked.

A `yaml` block is a file, whose path is the comment in its first line.
"""

import re
from dataclasses import dataclass, field

from .labctl.layout import CHECKOUT

_BLOCK_OR_HEADING = re.compile(r"^```(\w*)\n(.*?)^```$|^#+ ([^\n]+)", re.DOTALL | re.MULTILINE)
_COMMAND = re.compile(r"((?:\w+@\w+)?\$|Launch:) (.+)")
_ID = r"p-[0-9a-f]{12}"
_VARYING = (_ID, r"\d{4}-\d\d-\d\d", r"\d\d:\d\d:\d\d", r"\b[0-9a-f]{7,64}\b")


@dataclass(frozen=True)
class Block:
    section: str
    language: str
    text: str


@dataclass(frozen=True)
class File:
    path: str
    text: str


@dataclass(frozen=True)
class Command:
    prompt: str
    line: str
    said: list[str] = field(default_factory=list)
    shown: list[str] = field(default_factory=list)

    @property
    def succeeds(self) -> bool:
        return "# refused" not in self.line

    def match(self, output: str) -> dict[str, str] | None:
        """None if that is not what the page shows. Otherwise the real id for each that is printed."""
        if not self.shown:
            return {}
        shown = _tidy("\n".join(self.shown))
        parts = re.split(f"({'|'.join(_VARYING)}|\n?…\n?)", shown)
        pattern = "".join(_wildcard(part) if index % 2 else re.escape(part) for index, part in enumerate(parts))
        found = re.fullmatch(pattern, _tidy(output), re.DOTALL)
        return found and dict(zip(re.findall(_ID, shown), found.groups(), strict=True))


def _tidy(text: str) -> str:
    """A table's columns are as wide as their longest entry, so the amount of space means nothing."""
    return "\n".join(" ".join(line.split()) for line in text.splitlines() if line.strip())


def _wildcard(printed: str) -> str:
    if "…" in printed:
        return ".*?"
    shape = next(shape for shape in _VARYING if re.fullmatch(shape, printed))
    return f"({shape})" if shape == _ID else shape


def blocks(page: str) -> list[Block]:
    """`page` is a path from the top of the checkout."""
    text, section, found = (CHECKOUT / page).read_text(), "", []
    for language, body, heading in _BLOCK_OR_HEADING.findall(text):
        section = heading or section
        found += [] if heading else [Block(section, language, body)]
    assert not re.search(r"```|^ {4}", _BLOCK_OR_HEADING.sub("", text), re.MULTILINE), f"{page} has an indented block"
    return found


def steps(block: Block) -> list[File | Command]:
    if block.language == "yaml" and (named := re.match(r"# (\S+)\n", block.text)):
        return [File(named[1], block.text)]
    assert block.language == "console" and _COMMAND.match(block.text), f"no test can follow this:\n{block.text}"
    commands: list[Command] = []
    for line in block.text.splitlines():
        if found := _COMMAND.fullmatch(line):
            commands.append(Command(*found.groups()))
        elif line.startswith(("> ", "^\\")):
            commands[-1].said.append(line)
        else:
            commands[-1].shown.append(line)
    return list(commands)
