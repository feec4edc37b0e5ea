"""Finds the operation that a GraphQL document would run and its root fields, within bounds."""

import re
from collections.abc import Iterable, Iterator

from graphql import GraphQLError, language

from .fields import Fields
from .interface import unreadable

MAX_LENGTH = 256 << 10
MAX_TOKENS = 15_000
MAX_DEPTH = 64

_GAP = r"(?>[\s,\ufeff]|#[^\r\n]*+)*+"
_DESCRIPTION = r'(?:"""(?>\\"""|(?!""").)*+"""|"(?>\\.|[^"\\])*+")'
_KEYWORD = rf"(?:query|mutation|subscription|fragment)\b{_GAP}\w*+{_GAP}(?:[({{@]|on\b|\Z)"
# A name that an operator follows is a label selector, as in a Prometheus or Loki `query`.
_SHORTHAND = rf"\{{{_GAP}(?:\.\.\.|[A-Za-z_]\w*+{_GAP}(?![=!]))"
_PREAMBLE = rf"{_GAP}(?>\{{{_GAP}\}}{_GAP})*+(?:{_DESCRIPTION}{_GAP})?"
_OPENING = re.compile(rf"{_PREAMBLE}(?:{_KEYWORD}|{_SHORTHAND})", re.DOTALL)
# No valid request opens with a type, and much source code does: it counts in a `query` field, not in an upload.
_TYPE_OPENING = re.compile(
    rf"{_PREAMBLE}(?:schema|scalar|type|interface|union|enum|input|directive|extend)\b", re.DOTALL
)
_UNFINISHED = re.compile(rf'{_PREAMBLE}(?:\{{{_GAP})?\Z|{_GAP}"""', re.DOTALL)
# Parsers disagree on whether these end a comment, and so on what the document says.
_ODD_LINE_END = re.compile(r"[\u2028\u2029]|\r(?!\n)")


def looks_like_document(text: str, *, in_field: bool = False) -> bool:
    """Tells GraphQL, even with a syntax error that some server would forgive, from the `query` of a search API."""
    return "{" in text and bool(_OPENING.match(text) or (in_field and _TYPE_OPENING.match(text)))


def may_open_document(start: str) -> bool:
    return bool(_OPENING.match(start) or _UNFINISHED.match(start))


class Operation:
    """The one that `name` chooses from a document. Each fragment is visited once, however often it is spread."""

    def __init__(self, text: str, name: str | None, max_tokens: int) -> None:
        document = _parse(text, max_tokens)
        operations = [each for each in document.definitions if isinstance(each, language.OperationDefinitionNode)]
        self._fragments = {
            each.name.value: each for each in document.definitions if isinstance(each, language.FragmentDefinitionNode)
        }
        if len(operations) + len(self._fragments) != len(document.definitions):
            raise unreadable("the document may hold only operations and fragments, each named once")
        chosen = [each for each in operations if name is None or _name(each) == name]
        if len(chosen) != 1:
            raise unreadable("operationName must choose exactly one operation of the document")
        (operation,) = chosen
        self._heights: dict[int, int] = {}
        self._height(operation.selection_set, MAX_DEPTH)
        self.kind, self.name, self.tokens = operation.operation.value, _name(operation), document.token_count
        self._roots = tuple(self._root_fields(operation.selection_set, set()))
        self.root_fields = tuple(dict.fromkeys(field.name.value for field in self._roots))

    def arguments(self, variables: object, *path: str) -> Iterator[tuple[str, object]]:
        """Each use of a root field, with the string at `path` in its arguments. A variable's default is not read."""
        for field in self._roots:
            value: object = _by_name(field.arguments)
            for name in path:
                value = _given(value.one(name), variables) if isinstance(value, Fields) else None
            yield field.name.value, value

    def _height(self, selections: language.SelectionSetNode | None, room: int) -> int:
        """Count levels of selections, a fragment being one. A cycle of fragments runs out of room."""
        if selections is None:
            return 0
        if id(selections) not in self._heights and room > 0:
            below = (self._height(self._inside(each), room - 1) for each in selections.selections)
            self._heights[id(selections)] = 1 + max(below, default=0)
        if self._heights.get(id(selections), 1) > room:
            raise unreadable(f"the document is more than {MAX_DEPTH} levels deep")
        return self._heights[id(selections)]

    def _root_fields(
        self, selections: language.SelectionSetNode | None, seen: set[int]
    ) -> Iterator[language.FieldNode]:
        """Type conditions and directives are ignored, since only the server can apply them."""
        if selections is None or id(selections) in seen:
            return
        seen.add(id(selections))
        for each in selections.selections:
            if isinstance(each, language.FieldNode):
                yield each
            else:
                yield from self._root_fields(self._inside(each), seen)

    def _inside(self, selection: language.SelectionNode) -> language.SelectionSetNode | None:
        if isinstance(selection, language.FieldNode | language.InlineFragmentNode):
            return selection.selection_set
        if isinstance(selection, language.FragmentSpreadNode) and selection.name.value in self._fragments:
            return self._fragments[selection.name.value].selection_set
        raise unreadable("the document spreads a fragment that it does not define")


def _by_name(members: Iterable[language.ArgumentNode | language.ObjectFieldNode] | None) -> Fields:
    return Fields((each.name.value, each.value) for each in members or ())


def _given(value: object, variables: object) -> object:
    """A value that the document spells out or takes from a variable, as JSON would give it."""
    if isinstance(value, language.VariableNode):
        return variables.one(value.name.value) if isinstance(variables, Fields) else None
    if isinstance(value, language.ObjectValueNode):
        return _by_name(value.fields)
    return value.value if isinstance(value, language.StringValueNode) else value


def _name(operation: language.OperationDefinitionNode) -> str | None:
    return operation.name.value if operation.name else None


def _parse(text: str, max_tokens: int) -> language.DocumentNode:
    if "#" in text and _ODD_LINE_END.search(text):
        raise unreadable("a document with comments must end its lines with LF or CRLF")
    try:
        return language.parse(
            text, no_location=True, max_source_length=MAX_LENGTH, max_lexical_tokens=max_tokens, max_comments=max_tokens
        )
    except GraphQLError as error:
        place = "".join(f" (line {at.line}, column {at.column})" for at in error.locations or ())
        bounds = f"{MAX_LENGTH >> 10} KiB and {MAX_TOKENS} tokens"
        raise unreadable(f"the document is not valid GraphQL within {bounds}{place}") from None
