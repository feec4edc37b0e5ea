"""Whether a file holds a key. It reads text and no format, so a comment or a broken file hides nothing.

Three things count: one of the sandbox's own secrets, a token in a well-known shape, and a value under a name such as
`api_key` or `token`. In a settings file any literal value counts there. In prose and code, which are full of examples,
only one that looks random does.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

_MIN_SECRET = 8  # a shorter one would be found in any text
_SETTINGS = ("", ".json", ".jsonc", ".json5", ".toml", ".yaml", ".yml", ".ini", ".conf", ".cfg", ".env", ".local")

_TOKEN = re.compile(rb"\b(?:sk-|gh[pousr]_|github_pat_|glpat-|xox[abpr]-|npm_|pypi-|hf_|AIza|ya29\.|eyJ)([\w-]{20,})")
_PRIVATE_KEY = re.compile(rb"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\n)+[\w+/:,\s-]{40}")
_URL_PASSWORD = re.compile(rb"://[^\s/:@\"']{0,256}:([^\s/@\"']{1,512})@")
_NAME = (
    rb"(?:(?:api|access|secret|private|_|-)key|token|secret|password|passwd|passphrase|credentials?|authorization"
    rb"|(?<![a-z])(?:pat|auth|cookie))"
)
_VALUE = rb"(?:(?:bearer|basic|token) +)?([^\s\"',;\\]+)"
_ASSIGNED = rb"(?:\\?[\"'])?[ \t]*[:=](?:[ \t]*[\"']{3}\s*|\s*\\?[\"'] *|[ \t]*)"
_FIELD = re.compile(_NAME + _ASSIGNED + _VALUE, re.IGNORECASE)
_OPTION = re.compile(rb"--(?=[a-z])[\w-]{0,40}?" + _NAME + rb"(?:[\"'],\s*[\"']| +[\"']?)" + _VALUE, re.IGNORECASE)
# A reference to a variable, a file or a command; the start of a list or a mapping; or a switch.
_NO_LITERAL = re.compile(rb"[$%{<(\[!`*:=-]|[~.]/|[A-Z]+(?:_[A-Z]+)+$|(?i:true|false|null|none|yes|no|on|off)\b|.{,3}$")


def line_with_key(path: PurePosixPath, content: bytes, secrets: Iterable[str]) -> int | None:
    """The number of the first such line."""
    text = content.replace(b"\0", b"")  # so that UTF-16 reads as ASCII
    found = [text.find(secret.encode()) for secret in secrets if len(secret) >= _MIN_SECRET]
    first = min((at for at in (*found, *_keys(text, path.suffix.lower() in _SETTINGS)) if at >= 0), default=None)
    return None if first is None else text.count(b"\n", 0, first) + 1


def _keys(text: bytes, is_settings: bool) -> Iterator[int]:
    yield from (match.start() for match in _PRIVATE_KEY.finditer(text))
    yield from (match.start() for match in _TOKEN.finditer(text) if _looks_random(match[1]))
    for pattern in (_FIELD, _OPTION, _URL_PASSWORD):
        for match in pattern.finditer(text):
            if _looks_random(match[1]) or (is_settings and not _NO_LITERAL.match(match[1])):
                yield match.start()


def _looks_random(value: bytes) -> bool:
    """Long, and going back and forth between letters and digits or between cases, as no word does."""
    if not re.fullmatch(rb"[\w+/=.~-]{20,}", value):
        return False
    return len(re.findall(rb"[A-Za-z]\d|[a-z][A-Z][A-Z]|[A-Z][a-z][A-Z]", value)) >= 3
