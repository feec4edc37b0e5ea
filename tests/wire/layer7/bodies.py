"""JSON bodies that are mostly well formed, with the quirks on which parsers disagree."""

import gzip
import json

from hypothesis import strategies as st


class Pairs(tuple):
    """An object whose keys may repeat."""


def written(value, quote):
    if isinstance(value, Pairs):
        return "{" + ",".join(f"{quote(key)}:{written(item, quote)}" for key, item in value) + "}"
    if isinstance(value, list):
        return "[" + ",".join(written(item, quote) for item in value) + "]"
    return quote(value) if isinstance(value, str) else json.dumps(value)


def _escaped(text):
    return '"' + "".join(f"\\u{ord(character):04x}" for character in text) + '"'


def _mostly(usual, *odd):
    return st.sampled_from([usual] * 3 * len(odd) + list(odd))


@st.composite
def objects(draw, **fields):
    pairs = [(key, draw(values)) for key, values in fields.items()]
    key = draw(st.sampled_from(list(fields)))
    if spell := draw(_mostly(None, str, str.upper)):
        pairs.append((spell(key), draw(fields[key])))
    return Pairs(draw(st.permutations(pairs)))


@st.composite
def disguised(draw, requests):
    """A body of one request or a batch, and its headers."""
    value = draw(st.lists(requests, min_size=1, max_size=3) if draw(_mostly(False, True)) else requests)
    text = draw(_mostly("%s", " \r\n%s\n", "%s{}", "/**/%s")) % written(value, draw(_mostly(json.dumps, _escaped)))
    body = text.encode(draw(_mostly("utf-8", "utf-8-sig", "utf-16", "utf-32-be")))
    headers = {"Content-Type": draw(_mostly("application/json", "application/json; charset=utf-8", "text/plain"))}
    if draw(_mostly(False, True)):
        return gzip.compress(body, mtime=0), headers | {"Content-Encoding": "gzip"}
    return body, headers
