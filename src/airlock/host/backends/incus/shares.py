"""How much each running guest may write to a btrfs pool. No I/O.

Disk sizes may add up to more than there is, so a guest has two limits. The one on the bytes that it *references* keeps
it within its diskSize. The one on its *exclusive* bytes, which no image or snapshot shares, keeps it within its share
of the room. Shares are worked out again every few seconds, and these hold each time:

- If all guests write all that they may, it fits the room, even as metadata, which btrfs stores twice.
- A guest grows only until it has four times the room that is left. So a hog stops while there is room, and every guest
  that has less than the hog still has a share.
- Guests whose size a person set are served first, from three quarters of the room.

The last MARGIN of a diskSize is lent only while Airlock itself writes in the guest, so that a full one can be served.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

MARGIN = 64 << 20
LOAN = MARGIN // 2

_COPIES = 2
_HOG_RATIO = 4
_NESTED_PART = 16  # the subvolumes in a guest get a sixteenth of what it may write


@dataclass(frozen=True)
class Limits:
    referenced: int = 0  # 0 is none
    exclusive: int = 0


@dataclass(frozen=True)
class Volume:
    """A subvolume. Both counts include the `pending` bytes, which may not have reached the disk yet."""

    id: int
    referenced: int
    exclusive: int
    pending: int = 0
    limits: Limits = Limits()


@dataclass(frozen=True)
class Guest:
    name: str
    size: int
    volumes: tuple[Volume, ...]  # its root first. Others date from before it was refused new ones
    size_is_set: bool = False
    virtual: bool = False  # its disk is a file of that size already

    @property
    def held(self) -> int:
        return sum(volume.referenced for volume in self.volumes)

    @property
    def own(self) -> int:
        """Bytes that two of its subvolumes share are exclusive to neither, so nested ones count in full."""
        return self.volumes[0].exclusive + sum(volume.referenced for volume in self.volumes[1:])

    @property
    def unused(self) -> int:
        return max(0, self.size - MARGIN - self.held)

    @property
    def wanted(self) -> int:
        """More than is unused: overwriting what an image or a snapshot shares takes new space too."""
        return max(0, self.size - self.own)


def reserve(total: int) -> int:
    """What guests leave free of a file system."""
    return min(2 << 30, total // 10)


def share(guests: Sequence[Guest], room: int) -> dict[str, int]:
    """The bytes that each may add to the pool."""
    first, rest = [each for each in guests if each.size_is_set], [each for each in guests if not each.size_is_set]
    room = max(0, room)
    served = _divide(first, room * 3 // 4 if rest else room)
    return served | _divide(rest, room - _COPIES * sum(served.values()))


def _divide(guests: Sequence[Guest], room: int) -> dict[str, int]:
    """Evenly, and what one does not need goes to the others."""
    # The most that leaves own + more <= ratio * (room - more).
    asked = {each.name: min(each.wanted, max(0, _HOG_RATIO * room - each.own) // (_HOG_RATIO + 1)) for each in guests}
    left = room // _COPIES
    shares: dict[str, int] = {}
    for name in sorted(asked, key=asked.__getitem__):
        shares[name] = min(asked[name], left // (len(asked) - len(shares)))
        left -= shares[name]
    return shares


def loan(guest: Guest, has_room: bool) -> Limits:
    """The least limits of its root while Airlock writes there. It may keep all that it is lent, so never all is."""
    root = guest.volumes[0]
    within_size = min(LOAN, (guest.size - guest.held) // 2)
    return Limits(root.referenced + within_size, root.exclusive + (LOAN if has_room else 0))


def limits(guest: Guest, more: int, lent: Limits) -> Mapping[Volume, Limits]:
    """For each of its subvolumes, so that together they add at most `more` and stay within its size."""
    root, *nested = guest.volumes
    is_short, more = more < guest.wanted, _rounded(more)
    part = _rounded(min(guest.unused, more) // (_NESTED_PART * len(nested))) if nested else 0
    found = {each: Limits(max(1, each.referenced + part), max(1, each.exclusive + part)) for each in nested}
    most = guest.size - sum(each.referenced for each in found.values())
    referenced = max(1, most - MARGIN, min(most, lent.referenced))
    exclusive = max(1, lent.exclusive, root.exclusive + more - part * len(nested))
    return found | {root: Limits(root.limits.referenced if guest.virtual else referenced, exclusive if is_short else 0)}


def _rounded(number: int) -> int:
    """Down to five binary digits, so that an idle pool is not written to whenever the host's free space moves."""
    dropped = max(0, number.bit_length() - 5)
    return number >> dropped << dropped
