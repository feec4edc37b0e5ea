"""Reads the one question of a DNS query, and writes the reply (RFC 1035, 4.1). No I/O.

Guard forwards no query, so it parses nothing after the question, and only notes whether EDNS's record comes next.
`dns.message` would parse every record that a guest sends, and takes 3 MiB in each Guard.
"""

import struct
from typing import NamedTuple

from dns.rcode import FORMERR, NOTIMP, Rcode

_HEADER = struct.Struct(">6H")  # id, flags, and the counts of questions, answers, authorities and additional records
_TYPE_AND_CLASS = struct.Struct(">HH")
_RESPONSE, _OPCODE, _RECURSION_DESIRED, _RECURSION_AVAILABLE = 0x8000, 0x7800, 0x0100, 0x0080
_MAX_LABEL, _MAX_NAME = 63, 255
_A_RECORD = struct.Struct(">HHHIH4s")
_ASKED_NAME = 0xC000 | _HEADER.size  # a pointer to the question's
_OPT = b"\0\0\x29"  # the root's name, and that type
_OUR_OPT = _OPT + struct.pack(">HIH", 1232, 0, 0)  # the size that Guard takes; version 0, with no flag and no option
# As a zone file spells a label, so that no byte of one can pass for the dot between two.
_ESCAPES = {byte: f"\\{byte:03d}" for byte in (*range(0x21), *range(0x7F, 0x100))}
_ESCAPES |= {byte: f"\\{byte:c}" for byte in b'"().;\\@$'}


class Query(NamedTuple):
    identifier: int
    flags: int
    edns: bool = False
    fault: Rcode | None = None  # it has no one question, and gets this
    question: bytes = b""  # as it was sent
    name: str = ""  # in lower case, with no final dot
    rdtype: int = 0
    rdclass: int = 0

    def reply(self, code: Rcode, address: bytes = b"", ttl: int = 0) -> bytes:
        """With an A record, if there is an `address`. It is never over 512 bytes."""
        flags = _RESPONSE | _RECURSION_AVAILABLE | self.flags & (_OPCODE | _RECURSION_DESIRED) | code
        header = _HEADER.pack(self.identifier, flags, bool(self.question), bool(address), 0, self.edns)
        record = _A_RECORD.pack(_ASKED_NAME, self.rdtype, self.rdclass, ttl, len(address), address) if address else b""
        return header + self.question + record + (_OUR_OPT if self.edns else b"")


def read(wire: bytes) -> Query | None:
    """None for what is not a query."""
    try:
        return _read(wire)
    except (IndexError, struct.error):
        return None


def _read(wire: bytes) -> Query | None:
    identifier, flags, questions, answers, authorities, additional = _HEADER.unpack_from(wire)
    if flags & _RESPONSE:
        return None
    if flags & _OPCODE or questions != 1:
        return Query(identifier, flags, fault=NOTIMP if flags & _OPCODE else FORMERR)
    labels, at = [], _HEADER.size
    while length := wire[at]:
        labels.append(wire[at + 1 : (at := at + 1 + length)].lower().decode("latin-1").translate(_ESCAPES))
        if length > _MAX_LABEL or at - _HEADER.size >= _MAX_NAME:  # a pointer too, as no name comes before this one
            return None
    rdtype, rdclass = _TYPE_AND_CLASS.unpack_from(wire, at + 1)
    end = at + 1 + _TYPE_AND_CLASS.size
    edns = bool(additional) and not (answers or authorities) and wire.startswith(_OPT, end)
    return Query(identifier, flags, edns, None, wire[_HEADER.size : end], ".".join(labels) or ".", rdtype, rdclass)
