"""Whether a file holds a key. It reads text and no format, so a comment or a broken file hides nothing.

Three things count: one of the sandbox's own secrets, a token in a well-known shape, and a value under a name such as
`api_key` or `token`. In a settings file any literal value counts there. In prose and code, which are full of examples,
only one that looks random does. Such a value is also looked for more widely: behind a longer name, a type, or markup.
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
    rb"(?:(?:(?:api|access|secret|private) ?|_|-)key|token|secret|password|passwd|passphrase|credentials?|authorization"
    rb"|(?<![a-z])(?:pat|auth|cookie))"
)
_VALUE = rb"(?:(?:bearer|basic|token) +)?([^\s\"',;\\]+)"
_ASSIGNED = rb"(?:\\?[\"'])?[ \t]*[:=](?:[ \t]*[\"']{3}\s*|\s*\\?[\"'] *|[ \t]*)"
_FIELD = re.compile(_NAME + _ASSIGNED + _VALUE, re.IGNORECASE)
_OPTION = re.compile(rb"--(?=[a-z])[\w-]{0,40}?" + _NAME + rb"(?:[\"'],\s*[\"']| +[\"']?)" + _VALUE, re.IGNORECASE)
# A reference to a variable, a file or a command; the start of a list or a mapping; or a switch.
_NO_LITERAL = re.compile(rb"[$%{<(\[!`*:=-]|[~.]/|[A-Z]+(?:_[A-Z]+)+$|(?i:true|false|null|none|yes|no|on|off)\b|.{,3}$")

# The rest of a name, as in TOKEN_RO or apiKeyProd, unless it makes that the name of something about a key.
_ABOUT = rb"(?:file|path|dir|url|uri|id|name|type|var|helper|sha\d*|hash|digest|commit|rev)s?(?![\w-])"
_SUFFIX = rb"s?\d{0,4}+(?>(?:[_-]|(?-i:(?<=[a-z])(?=[A-Z])))(?!" + _ABOUT + rb")(?-i:[A-Z]?[a-z\d]++|[A-Z\d]++)){0,4}+"
_MARKUP = rb"""[ \t"'`*_\\\]]{0,16}+"""
_ANNOTATION = rb"(?:\([^()\n]{0,40}\)" + _MARKUP + rb"|:?[\w\[\]<>|&?., ]{1,40}(?==))?"  # a remark, or a type
_OPERATOR = rb"""(?:[:?]?=>?|:-?|[|>]|(?<=["']),|(?<= )is\b)"""
_OPENING = rb"""(?>\s{0,80}+[bfr]?["'`*\\]|(?<=["']{3})\s++|[ \t]++){0,12}+(?:(?:bearer|basic|token) +)?"""
_LABEL = _NAME + _SUFFIX + _MARKUP + _ANNOTATION + _OPERATOR
_LABELLED = re.compile(rb"(?:" + _LABEL + rb"|bearer )" + _OPENING + rb"(?=(\S{20,256}))", re.IGNORECASE)
# What a key is made of, after the account's number that some start with. Before a bracket, it is a name in code.
_RUN = re.compile(rb"[`*]*(?:\d+[:|])?([\w+/=.~-]{20,}+)(?![(\[])")


def line_with_key(path: PurePosixPath, content: bytes, secrets: Iterable[str]) -> int | None:
    """The number of the first such line."""
    text = content.replace(b"\0", b"")  # so that UTF-16 reads as ASCII
    found = [text.find(secret.encode()) for secret in secrets if len(secret) >= _MIN_SECRET]
    first = min((at for at in (*found, *_keys(text, path.suffix.lower() in _SETTINGS)) if at >= 0), default=None)
    return None if first is None else text.count(b"\n", 0, first) + 1


def _keys(text: bytes, is_settings: bool) -> Iterator[int]:
    yield from (match.start() for match in _PRIVATE_KEY.finditer(text))
    yield from (match.start() for match in _TOKEN.finditer(text) if _looks_random(match[1]))
    yield from (match.start() for match in _LABELLED.finditer(text) if _starts_with_key(match[1]))
    for pattern in (_OPTION, _URL_PASSWORD, *[_FIELD] * is_settings):
        for match in pattern.finditer(text):
            if _starts_with_key(match[1]) or (is_settings and not _NO_LITERAL.match(match[1])):
                yield match.start()


def _starts_with_key(value: bytes) -> bool:
    """Whatever follows it, such as a backtick or the rest of a URL."""
    if not (found := _RUN.match(value)):
        return False
    run = found[1].rstrip(b".")
    if b"/" in run and re.search(rb"[._~-]", run):  # no base64, so most likely a path
        return not run.startswith((b"/", b"~/", b"./", b"../")) and any(map(_looks_random, run.split(b"/")))
    return _looks_random(run)


def _looks_random(value: bytes) -> bool:
    """Long, and going back and forth between letters and digits or between cases, as no word does."""
    return len(value) >= 20 and len(re.findall(rb"[A-Za-z]\d|[a-z][A-Z][A-Z]|[A-Z][a-z][A-Z]", value)) >= 3
