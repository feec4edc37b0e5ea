"""YAML files as nodes that know their line. Imports no Ansible, so that `airlock verify` can use it too.

Values are built from the parser's events, because PyYAML's own loader keeps no lines, takes the last
of two equal keys without a word, and has no bound on depth or aliases.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from yaml.constructor import SafeConstructor
from yaml.resolver import Resolver

from ..module_utils._profile.files import MIB, read_text
from ..module_utils._profile.node import Located, Node, quoted
from ..module_utils._profile.problems import Invalid, Problem

MAX_BYTES = MIB
MAX_DEPTH = 32

_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_STANDARD = "tag:yaml.org,2002:"
_CONVERTED = frozenset(_STANDARD + name for name in ("null", "bool", "int", "float"))
_HARMLESS_TAGS = (None, "!", "!unsafe", _STANDARD + "str", _STANDARD + "seq", _STANDARD + "map")
_RESOLVER: Any = Resolver()
_CONSTRUCTOR = SafeConstructor()

# What the line of a syntax error holds, and what its author probably meant.
_TRAPS = (
    (r"(^|[\s\[,])\*(\.|\s*($|[\],]))", 'YAML takes a leading * for an alias; use quotes, as in "*.example.com"'),
    (r"^```", "it is a Markdown fence; remove the lines of backticks"),
    (r"^[\s-]*\t", "YAML allows no tab here; indent with spaces"),
    (r"\{\{", "YAML takes {{ for a mapping; put the value in quotes"),
    (r"\[[0-9a-fA-F:]+\]:", 'YAML takes [ for a list; use quotes, as in "[2001:db8::1]:443"'),
)
_PASTED = re.compile("[^#]*[\u00a0\u201c\u201d]")


def load(path: Path | str) -> Node:
    """The file's one document. Raises Invalid if it is not YAML; lesser problems wait in the node for `read`."""
    return loads(read_text(Path(path), MAX_BYTES), str(path))


def loads(text: str, file: str) -> Node:
    # YAML 1.1 ends a comment at these as well, so a rule could hide in what an editor shows as a comment.
    if unseen := re.search("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]", text):
        message = f"holds the control character {quoted(unseen[0])}; remove it, and save the file as UTF-8"
        raise Invalid([Problem(file, text.count("\n", 0, unseen.start()) + 1, "", message)])
    builder = _Builder(file, yaml.parse(text, _LOADER))
    try:
        root = Node.root(builder.document(), file)
    except yaml.MarkedYAMLError as error:
        raise Invalid([*builder.problems, _syntax_problem(error, text, file)]) from None
    root.problems.extend(builder.problems)
    return root


class _Builder:
    def __init__(self, file: str, events: Iterator[yaml.Event]) -> None:
        self.problems: list[Problem] = []
        self._file = file
        self._events = events
        self._anchors: dict[str, tuple[Located, int]] = {}  # each with its size
        self._size = 0  # of all so far, with aliases written out

    def document(self) -> Located:
        starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
        documents = (self._value(next(self._events), "", 0) for _ in starts)
        filled = (document for document in documents if document.value is not None)
        first = next(filled, Located(None, 1))
        if second := next(filled, None):
            raise self._fatal(second.line, "", "a second document starts here; keep one document a file")
        return first

    def _value(self, event: Any, path: str, depth: int) -> Located:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), line, path)
        if depth > MAX_DEPTH:
            raise self._fatal(line, "", f"is nested deeper than {MAX_DEPTH} levels, which no field is; flatten it")
        if event.tag not in _HARMLESS_TAGS:
            self._note(line, path, f"the tag {quoted(event.tag)} is not supported; write a plain value")
        size_before = self._size
        self._size += 1
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value)
            located = _scalar(event, line)
        elif isinstance(event, yaml.SequenceStartEvent):
            items = enumerate(self._until_end())
            located = Located([self._value(item, f"{path}[{index}]", depth + 1) for index, item in items], line)
        else:
            located = Located(self._mapping(path, depth + 1), line)
        if event.anchor:
            self._anchors[event.anchor] = (located, self._size - size_before)
        return located

    def _alias(self, anchor: str, line: int, path: str) -> Located:
        if anchor not in self._anchors:
            raise self._fatal(line, path, f"YAML takes *{anchor} for an alias, and no anchor has that name; use quotes")
        located, size = self._anchors[anchor]
        self._size += size
        if self._size > MAX_BYTES:
            raise self._fatal(line, path, "aliases expand the document past the limit of 1 MiB; use fewer")
        return located

    def _mapping(self, path: str, depth: int) -> dict[str, Located]:
        own: dict[str, Located] = {}
        for event in self._until_end():
            key = self._value(event, path, depth)
            if isinstance(key.value, dict | list):
                raise self._fatal(key.line, path, "YAML takes {{ or [ for a mapping or list; put the value in quotes")
            name = str(key.value) if key.written is None else key.written
            field = f"{path}.{name}" if path else name
            value = self._value(next(self._events), field, depth)
            if name in own:
                self._note(key.line, field, f"duplicate key, first given on line {own[name].line}; keep one")
            own.setdefault(name, Located(value.value, key.line, value.written))
        return self._merged(own.pop("<<"), path) | own if "<<" in own else own

    def _merged(self, merge: Located, path: str) -> dict[str, Located]:
        """What `<<:` brings in. Of several mappings, the first wins."""
        inherited: dict[str, Located] = {}
        for source in reversed(merge.value if isinstance(merge.value, list) else [merge]):
            if isinstance(source.value, dict):
                inherited |= source.value
            else:
                self._note(merge.line, path, "<< takes a mapping or a list of mappings")
        return inherited

    def _until_end(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _note(self, line: int, path: str, message: str) -> None:
        self.problems.append(Problem(self._file, line, path, message))

    def _fatal(self, line: int, path: str, message: str) -> Invalid:
        self._note(line, path, message)
        return Invalid(self.problems)


def _scalar(event: yaml.ScalarEvent, line: int) -> Located:
    """Dates stay text, and so does whatever is too long to be a number that any field takes."""
    if event.tag is None and len(event.value) <= 64:
        tag = _RESOLVER.resolve(yaml.ScalarNode, event.value, event.implicit)
        if tag in _CONVERTED:
            with suppress(ValueError):  # 0x_ looks like a number to the resolver
                value = _CONSTRUCTOR.yaml_constructors[tag](_CONSTRUCTOR, yaml.ScalarNode(tag, event.value))
                return Located(value, line, event.value)
    return Located(event.value, line)


def _syntax_problem(error: yaml.MarkedYAMLError, text: str, file: str) -> Problem:
    index = error.problem_mark.line if error.problem_mark else 0
    lines = text.splitlines()
    source = "".join(lines[index : index + 1])[:1000]
    cause = next((cure for pattern, cure in _TRAPS if re.search(pattern, source)), None)
    # The parser stumbles only later, on some line that is sound.
    if cause is None and (pasted := [at for at, line in enumerate(lines[: index + 1]) if _PASTED.match(line)]):
        index, cause = pasted[0], "it holds a no-break space or curly quotes; type plain ones"
    if cause is None:
        start = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        cause = f"{error.problem}{start}; check the indentation and the quotes"
    return Problem(file, index + 1, "", f"is not valid YAML: {cause}")
