"""The parsers that Airlock wrote itself, each with what must hold for any input, and inputs to start from."""

import contextlib
import json
import re
import ssl
import struct
import zlib

import dns.message
import dns.name
import dns.rcode

from airlock.guard.inspectors.dns_query import read as read_query
from airlock.guard.inspectors.event_stream import EventRedactor
from airlock.guard.inspectors.first_bytes import FirstBytes, Protocol, classify
from airlock.guard.inspectors.json_values import MAX_TEXT, JsonValues, Place, Unreadable
from airlock.guard.inspectors.pktline import FLUSH, CommandReader, packet
from airlock.guard.refusal import Refusal
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.allow import parse_allow_entry, parse_host

_SERVER = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)


def client_hello(data):
    """No name that OpenSSL would act on escapes us, and a verdict on the first half is not taken back."""
    opening, early = classify(data), classify(data[: len(data) // 2])
    if early.protocol is Protocol.TLS:
        assert opening == early
    for name in _names_seen_by_openssl(data):
        assert opening in (FirstBytes(Protocol.TLS, name), FirstBytes(Protocol.MALFORMED))


def _names_seen_by_openssl(data):
    names, incoming = [], ssl.MemoryBIO()
    _SERVER.sni_callback = lambda _, name, __: names.append(name)
    incoming.write(data)
    with contextlib.suppress(ssl.SSLError):
        _SERVER.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True).do_handshake()
    return [name for name in names if name]


def _hello(name, highest):
    context, outgoing = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.MemoryBIO()
    context.check_hostname, context.maximum_version = False, highest
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


def _hellos():
    whole = _hello("example.com", ssl.TLSVersion.TLSv1_2)
    split = b"".join(whole[:3] + len(part).to_bytes(2) + part for part in (whole[5:8], whole[8:]))
    return [whole, split, _hello(None, ssl.TLSVersion.TLSv1_2), _hello("a.example.com", ssl.TLSVersion.TLSv1_3)]


def git_commands(data):
    """The answer does not depend on how the bytes arrive, and names every ref that git's own reading would move."""
    commands = _read_commands([data])
    assert commands == _read_commands([data[at : at + 7] for at in range(0, len(data), 7)])
    if commands not in (None, Refusal):
        assert [update.ref.encode() for update in commands.updates] == _refs_as_git_reads_them(data)


def _read_commands(pieces):
    reader = CommandReader()
    try:
        return next(filter(None, map(reader.feed, pieces)), None)
    except Refusal:
        return Refusal


def _refs_as_git_reads_them(data):
    """git-receive-pack takes each packet for a C string, and a certificate for text up to its last signature."""
    commands, certificate, certifying = [], b"", False
    while (size := int(data[:4], 16)) >= 4:
        line, data = data[4:size].partition(b"\0")[0], data[size:]
        if certifying:
            certifying = line != b"push-cert-end\n"
            certificate += line if certifying else b""
        elif not (certifying := line.removesuffix(b"\n") == b"push-cert") and not line.startswith(b"shallow "):
            commands.append(line.removesuffix(b"\n"))
    signed = certificate.partition(b"\n\n")[2].rpartition(b"\n-----BEGIN ")[0]
    return [command.split(b" ", 2)[2] for command in commands + (signed.split(b"\n") if signed else [])]


def _pushes():
    command = b"%s %s refs/heads/agent/a" % (b"1" * 40, b"2" * 40)
    header = [b"push-cert\0report-status", b"certificate version 0.1\n", b"nonce 1\n", b"\n"]
    signature = [b"-----BEGIN SSH SIGNATURE-----\n", b"U1NI\n", b"-----END SSH SIGNATURE-----\n", b"push-cert-end\n"]
    lists = [
        [],
        [b"shallow " + b"3" * 40, command + b"\0report-status side-band-64k", command + b"b\n"],
        [b"%s %s refs/tags/v1" % (b"1" * 64, b"0" * 64)],
        [*header, command + b"\n", *signature],
    ]
    return [b"".join(map(packet, lines)) + FLUSH + b"PACK" for lines in lists]


def allow_entry(data):
    """An entry is refused in printable words, or has one spelling that holds nothing but a host and ports."""
    try:
        rule = parse_allow_entry(data.decode(errors="replace"))
    except ValueError as error:
        assert type(error) is ValueError
        assert str(error).isprintable()
        return
    assert re.fullmatch(r"(\*\.)?[a-z0-9_.:-]{1,253}", rule.domain)
    assert all(1 <= port <= 65535 for port in rule.ports)
    assert parse_host(rule.domain) == rule.domain
    assert parse_allow_entry(str(rule)) == rule


def _entries():
    entries = (
        "*.example.com:80,443 https://Example.com.:8443/ [2001:db8::1]:22 ::ffff:192.0.2.1 192.0.2.1 b\u00fcc.example"
    )
    return entries.encode().split()


def json_values(data):
    """Whatever is read has the values that Python's own parser finds outside free-form data, however it arrives."""
    found = _read_values([data])
    assert found == _read_values([data[at : at + 3] for at in range(0, len(data), 3)])
    with contextlib.suppress(ValueError, RecursionError):  # a server would refuse it too
        assert found in (None, list(_strings_under_tools(json.loads(data.decode()), "")))


def _read_values(pieces):
    reader = JsonValues(lambda _, key: Place(key, wanted=key == "tools", free_form=key == "schema"))
    try:
        values = [value for piece in [*pieces, b""] for _, value in reader.feed(piece, end=not piece)]
    except Unreadable:
        return None
    return [value for value in values if isinstance(value, str) and value.isascii() and "?" not in value]


def _strings_under_tools(value, key):
    """The two parsers differ on halves of a surrogate pair, which neither turns into letters."""
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else ((key, item) for item in value):
            yield from () if name == "schema" else _strings_under_tools(item, name)
    elif key == "tools" and isinstance(value, str) and value[:MAX_TEXT].isascii() and "?" not in value[:MAX_TEXT]:
        yield value[:MAX_TEXT]


def _documents():
    return [
        b'{"a": [{"tools": ["b", [null, "\\u0063"], {"schema": {"tools": "d"}}, 1.5]}], "schema": [], "tools": "e"}'
    ]


def event_stream(data):
    """As a stream or as one event's payload, it is read alike however it arrives, and what goes on has no key."""
    lengths = struct.pack(">II", 16 + len(data), 0)
    start = lengths + zlib.crc32(lengths).to_bytes(4) + data
    for stream in (data, start + zlib.crc32(start).to_bytes(4)):
        shown = _redacted([stream])
        assert shown == _redacted([stream[at : at + 3] for at in range(0, len(stream), 3)])
        assert shown is None or (b"real-key" not in shown and _redacted([shown]) == shown)


def _redacted(pieces):
    redactor = EventRedactor({b"real-key": b"[placeholder]"})
    with contextlib.suppress(Refusal):
        return b"".join(redactor.feed(piece, whole=not piece) for piece in [*pieces, b""])
    return None


def _events():
    return [b'{"bytes": "YSByZWFsLWtleQ=="}', b'{"message": "real-key"}', b'{"bytes": [1]}']


def dns_query(data):
    """The name is the one that dnspython reads, and dnspython reads the reply."""
    if (query := read_query(data)) and not query.fault:
        name = dns.name.from_wire(data, 12)[0]
        assert query.name == name.to_text(omit_final_dot=True).lower()
        reply = dns.message.from_wire(query.reply(dns.rcode.NXDOMAIN))
        assert (reply.id, reply.rcode(), reply.question[0].name) == (query.identifier, dns.rcode.NXDOMAIN, name)


def _queries():
    return [dns.message.make_query(name, "A", use_edns=True, id=1).to_wire() for name in ("a.Test", r"a\.b.\000", ".")]


TARGETS = {
    "dns_query": (dns_query, _queries),
    "event_stream": (event_stream, _events),
    "json_values": (json_values, _documents),
    "client_hello": (client_hello, _hellos),
    "git_commands": (git_commands, _pushes),
    "allow_entry": (allow_entry, _entries),
}
