import base64
import gzip
import itertools
import json
import random
import re
from urllib.parse import quote

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from airlock.guard.inspectors.coding import Inflater
from airlock.guard.patterns import Finder, Redactor, substitutes

SECRET, PLACEHOLDER = b"sk-sk/real+key-sks", b"placeholder-0123456789"
FRAGMENTS = st.lists(st.sampled_from([SECRET, SECRET[:-1], SECRET[:2], SECRET[:7], SECRET[1:], b"\n"]), max_size=8)
CUTS = st.lists(st.integers(0, 120), max_size=10)


def pieces(data, cuts):
    return [data[start:end] for start, end in itertools.pairwise([0, *sorted(cuts), None])]


def through(redactor, parts):
    return b"".join(redactor.feed(part, False) for part in parts) + redactor.feed(b"", True)


@settings(max_examples=150)
@given(FRAGMENTS, CUTS)
@example([SECRET, SECRET[1:], SECRET[1:]], [35])
def test_where_a_stream_is_cut_changes_nothing(fragments, cuts):
    data, echoes = b"".join(fragments), substitutes(SECRET, PLACEHOLDER)
    # The secret ends as it begins, so two may share that letter. Then both go.
    wanted = re.sub(
        re.escape(SECRET) + b"((?:%s)*)" % re.escape(SECRET[1:]),
        lambda run: PLACEHOLDER + run[1].replace(SECRET[1:], PLACEHOLDER[1:]),
        data,
    )
    assert through(Redactor(echoes), pieces(data, cuts)) == wanted
    finder = Finder({SECRET: "found"})
    assert any(finder.find(piece) for piece in pieces(data, cuts)) == (SECRET in data)


def test_only_the_last_word_is_held_back():
    redactor = Redactor(substitutes(SECRET, PLACEHOLDER))
    assert redactor.feed(b"data: sk-sk\n\n", False) == b"data: sk-sk\n\n"
    assert redactor.feed(b'{"a": "sk-sk"}', False) == b'{"a": "sk-sk"}'
    assert redactor.feed(b"data: sk-sk", False) == b"data: "
    assert len(redactor.feed(b"a" * 1000, False)) > 950


def test_a_secret_of_several_words_is_found_across_pieces():
    assert through(Redactor({b"pass phrase!": b"gone"}), [b"a pass ", b"phrase", b"!\n"]) == b"a gone\n"


@pytest.mark.parametrize("before", [b"", b"a", b"ab", b"user:"])
def test_a_secret_inside_base64_does_not_survive(before):
    shown = through(Redactor(substitutes(SECRET, PLACEHOLDER)), [base64.b64encode(before + SECRET + b"!")])
    assert base64.b64encode(before + SECRET)[8:20] not in shown


def test_an_escaped_secret_becomes_the_placeholder():
    text = SECRET.decode()
    escaped = f"{quote(text, safe='')} {json.dumps(text)}".replace("/", "\\/").encode()
    assert Redactor(substitutes(SECRET, PLACEHOLDER)).feed(escaped, True) == b'%s "%s"' % (PLACEHOLDER, PLACEHOLDER)


@pytest.mark.parametrize("size", [65536, 1 << 20, 100_001])
def test_inflating_gives_every_member_in_small_pieces(size):
    found = list(Inflater(b"gzip").feed(gzip.compress(bytes(size)) + gzip.compress(b"end"), True))
    assert b"".join(found) == bytes(size) + b"end" and max(map(len, found)) <= 65536


@pytest.mark.parametrize(
    "data", [gzip.compress(b"text")[:-1], gzip.compress(b"text") + b"junk", b"plain"], ids=range(3)
)
def test_a_damaged_or_short_body_does_not_inflate(data):
    with pytest.raises(ValueError, match="compressed body"):
        list(Inflater(b"gzip").feed(data, True))


@pytest.mark.parametrize("piece", [1, 7, 99])
def test_a_pattern_that_overlaps_a_key_leaves_none_of_it_showing(piece):
    data = b"a: another-token-" + SECRET + b" b"
    masks = {pattern: b"*" * len(pattern) for pattern in (b"another-token-" + SECRET[:2], SECRET)}
    shown = through(Redactor(masks), [data[at : at + piece] for at in range(0, len(data), piece)])
    assert shown == b"a: " + b"*" * (len(data) - 5) + b" b"


@pytest.mark.parametrize("secret", [SECRET, b"pass phrase!", b"line\nbreak-0123"])
@pytest.mark.parametrize("at", [0, 40_000, 65_530, 131_072])
def test_a_secret_among_many_is_found_in_binary_data(secret, at):
    noise = random.Random(0).randbytes(131_072).replace(b"\n", b"")
    others = {b"another-token-of-some-length-%d" % number: b"other" for number in range(64)}
    redactor, data = Redactor(others | {secret: PLACEHOLDER}), noise[:at] + secret + noise[at:]
    shown = through(redactor, [data] if b"\n" in secret else pieces(data, [65_536]))
    assert shown == noise[:at] + PLACEHOLDER + noise[at:]
