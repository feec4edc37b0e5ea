"""Guard's reading of a query, and its reply, against dnspython's."""

import dns.edns
import dns.flags
import dns.message
import dns.name
import dns.rcode
import dns.update
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airlock.guard.inspectors.dns_query import read
from tests.fuzz import targets

PLAIN = dns.message.make_query("Files.TEST", "A", id=7).to_wire()
HEADER, TYPE_AND_CLASS = PLAIN[:12], PLAIN[-4:]


def named(*labels):
    return HEADER + b"".join(bytes([len(label)]) + label for label in (*labels, b"")) + TYPE_AND_CLASS


@settings(max_examples=100, derandomize=True)
@given(st.lists(st.binary(min_size=1, max_size=63), max_size=3))
def test_any_name_is_read_as_dnspython_reads_it(labels):
    assert read(named(*labels))
    targets.dns_query(named(*labels))


def test_a_dot_inside_a_label_divides_nothing():
    assert read(named(b"evil.files", b"test")).name == r"evil\.files.test"


@pytest.mark.parametrize("options", [None, [], [dns.edns.GenericOption(10, bytes(8))]])
def test_the_reply_answers_the_question_as_it_was_spelled(options):
    query = dns.message.make_query("Files.TEST", "A", use_edns=options is not None, options=options)
    reply = dns.message.from_wire(read(query.to_wire()).reply(dns.rcode.NOERROR, bytes([10, 7, 0, 3]), 60))
    assert query.is_response(reply) and reply.edns == query.edns
    assert (dns.flags.to_text(reply.flags), str(reply.answer[0])) == ("QR RD RA", "Files.TEST. 60 IN A 10.7.0.3")


def test_the_longest_name_is_read_and_its_reply_fits_any_client():
    longest = read(named(*[b"a" * 63] * 3, b"a" * 61))
    assert len(longest.name) == 253 and len(longest._replace(edns=True).reply(dns.rcode.NOERROR, bytes(4))) <= 512


def test_what_is_cut_short_too_long_compressed_or_a_response_is_no_query():
    bad = [PLAIN[:end] for end in range(len(PLAIN))]
    bad += [named(b"a" * 64), named(*[b"a" * 63] * 3, b"a" * 62), HEADER + b"\xc0\x0c" + TYPE_AND_CLASS + bytes(300)]
    assert read(PLAIN) and not any(map(read, [*bad, read(PLAIN).reply(dns.rcode.NOERROR)]))


def test_another_operation_or_number_of_questions_has_its_own_fault():
    update, two = dns.update.UpdateMessage("files.test").to_wire(), PLAIN[:5] + b"\2" + PLAIN[6:] + PLAIN[12:]
    assert (read(update).fault, read(two).fault, read(PLAIN).fault) == (dns.rcode.NOTIMP, dns.rcode.FORMERR, None)
