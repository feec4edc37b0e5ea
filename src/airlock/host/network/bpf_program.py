"""Turns a list of rules into a BPF program that passes or drops each packet that a cgroup sends.

The program copies the packet's first bytes and the number of its device to the stack. Each rule then compares some of
those bytes under a mask, and returns its verdict if none differs. systemd's own IPAddressAllow knows no ports.
"""

import struct
from collections.abc import Iterable, Iterator
from ipaddress import IPv4Network, IPv6Network
from typing import NamedTuple


class Rule(NamedTuple):
    passes: bool
    network: IPv4Network | IPv6Network | None = None  # with none, whatever leaves by the loopback device
    protocol: int = 0  # with a port, or neither
    port: int = 0


class _Header(NamedTuple):
    copy: int  # where it is on the stack
    protocol: int  # this and the rest are offsets in it
    destination: int
    size: int  # with no options. The two ports follow.


_HEADERS = {4: _Header(-24, 9, 16, 20), 6: _Header(-72, 6, 24, 40)}
_DEVICE, _LOOPBACK = -80, 1

# From linux/bpf.h. Register 0 is the verdict, 1 to 4 are a call's arguments, 6 outlives a call, and 10 is the stack.
_SET, _COPY, _ADD, _LOAD, _STORE = 0xB7, 0xBF, 0x07, 0x61, 0x63
_AND, _XOR, _OR, _SKIP_UNLESS, _CALL, _EXIT = 0x54, 0xA4, 0x4C, 0x55, 0x85, 0x95
_SKB_IFINDEX, _SKB_LOAD_BYTES = 40, 26


def assemble(rules: Iterable[Rule]) -> bytes:
    code = [_op(_COPY, 6, 1), _op(_LOAD, 0, 6, _SKB_IFINDEX), _op(_STORE, 10, 0, _DEVICE)]
    for header in _HEADERS.values():  # a packet that is too short for one leaves zeros there, which match no version
        code += [_op(_COPY, 1, 6), _op(_SET, 2), _op(_COPY, 3, 10), _op(_ADD, 3, value=header.copy)]
        code += [_op(_SET, 4, value=header.size + 4), _op(_CALL, value=_SKB_LOAD_BYTES)]
    for rule in rules:
        code.append(_op(_SET, 1))  # gathers the bits that differ
        for place, mask, wanted in _comparisons(rule):
            code += [_op(_LOAD, 0, 10, place), _op(_XOR, value=wanted), _op(_AND, value=mask), _op(_OR, 1, 0)]
        code += [_op(_SKIP_UNLESS, 1, offset=2), _op(_SET, value=rule.passes), _op(_EXIT)]
    return b"".join([*code, _op(_SET, value=True), _op(_EXIT)])


def _comparisons(rule: Rule) -> Iterator[tuple[int, int, int]]:
    """For each 32 bits that matter: their place on the stack, a mask, and what they must be."""
    if rule.network is None:
        yield _DEVICE, -1, _LOOPBACK
        return
    header, version = _HEADERS[rule.network.version], rule.network.version
    fields = [(0, b"\xf0", bytes([version << 4]))]
    fields.append((header.destination, rule.network.netmask.packed, rule.network.network_address.packed))
    if rule.protocol:
        fields.append((header.protocol, b"\xff", bytes([rule.protocol])))
        fields.append((header.size + 2, b"\xff\xff", rule.port.to_bytes(2)))
        if version == 4:  # with options, the sender would choose the bytes that are taken for the port
            fields.append((0, b"\xff", b"\x45"))
    masks, values = bytearray(header.size + 4), bytearray(header.size + 4)
    for start, mask, value in fields:
        masks[start : start + len(mask)], values[start : start + len(mask)] = mask, value
    for index, (bits, wanted) in enumerate(zip(memoryview(masks).cast("i"), memoryview(values).cast("i"), strict=True)):
        if bits:
            yield header.copy + 4 * index, bits, wanted


def _op(code: int, target: int = 0, source: int = 0, offset: int = 0, value: int = 0) -> bytes:
    return struct.pack("=BBhi", code, target | source << 4, offset, value)
