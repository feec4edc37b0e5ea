"""`python -m airlock.host.network.bpf_loader FILE`: puts the program in FILE on the packets of its own cgroup.

Guard's unit runs this as root before Guard starts, and for a reload. The new program is attached before the old one is
taken off, so no packet goes unchecked. systemd's IPEgressFilterPath does it the other way round at each daemon-reload.
The calls are those of libbpf, which iproute2 brings.
"""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_NAME = b"airlock_guard"
_CGROUP_SKB, _EGRESS, _ALLOW_MULTI, _MAX_PROGRAMS = 8, 1, 2, 64
_INFO_NAME, _INFO_SIZE = 64, 80  # in struct bpf_prog_info


def is_supported() -> bool:
    """Not with cgroups of version 1 alone, nor on a host that is itself an unprivileged container."""
    try:
        with _closing(os.open(_hierarchy(), os.O_RDONLY)) as cgroup:
            _attached(cgroup)
    except (FileNotFoundError, PermissionError):
        return False
    return True


@contextmanager
def loaded(code: bytes) -> Iterator[int]:
    with _closing(
        call("bpf_prog_load", _CGROUP_SKB, _NAME, b"", code, ctypes.c_size_t(len(code) // 8), None)
    ) as program:
        yield program


def attach(code: bytes, folder: Path) -> None:
    """Programs that others have put on the cgroup stay, and a packet must pass them all."""
    with _closing(os.open(folder, os.O_RDONLY)) as cgroup, loaded(code) as program:
        earlier = _attached(cgroup)
        call("bpf_prog_attach", program, cgroup, _EGRESS, _ALLOW_MULTI)
        for number in earlier:
            with _closing(call("bpf_prog_get_fd_by_id", number)) as old:
                info = ctypes.create_string_buffer(_INFO_SIZE)
                call("bpf_obj_get_info_by_fd", old, info, ctypes.byref(ctypes.c_uint32(_INFO_SIZE)))
                if info.raw[_INFO_NAME:].rstrip(b"\0") == _NAME:
                    call("bpf_prog_detach2", old, cgroup, _EGRESS)


def call(function: str, *arguments: object) -> int:
    result: int = getattr(ctypes.CDLL("libbpf.so.1"), function)(*arguments)
    if result < 0:
        raise OSError(-result, f"{function}: {os.strerror(-result)}")
    return result


def _attached(cgroup: int) -> list[int]:
    numbers, count = (ctypes.c_uint32 * _MAX_PROGRAMS)(), ctypes.c_uint32(_MAX_PROGRAMS)
    call("bpf_prog_query", cgroup, _EGRESS, 0, ctypes.byref(ctypes.c_uint32()), numbers, ctypes.byref(count))
    return numbers[: count.value]


def _hierarchy() -> Path:
    """That of version 2, which systemd mounts one level down if it also uses version 1."""
    top = Path("/sys/fs/cgroup")
    return top if (top / "cgroup.controllers").exists() else top / "unified"


@contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


if __name__ == "__main__":
    (own,) = (line[4:] for line in Path("/proc/self/cgroup").read_text().splitlines() if line.startswith("0::/"))
    attach(bytes.fromhex(Path(sys.argv[1]).read_text()), _hierarchy() / own)
