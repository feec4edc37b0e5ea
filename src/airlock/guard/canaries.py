"""Planted values in what the guest sends. Canary host names are the Decider's to spot. No I/O."""

from collections.abc import Collection, Mapping
from itertools import chain

from airlock.library.policy import Reason

from .inspectors.coding import CODINGS, Inflater
from .inspectors.heads import coding
from .messages import Headers, Request
from .patterns import Finder, substitutes
from .refusal import Refusal

_MAX_PIECES = 64  # from one read; nothing but a bomb inflates to more


class Canaries:
    def __init__(self, planted: Mapping[str, str], credentials: Collection[str]) -> None:
        self._credentials = credentials
        self._labels: dict[bytes, str] = {}
        for name, text in planted.items():
            if not (value := text.strip().encode()):
                raise ValueError(f"canary {name} has no value")
            # Host names and header names reach this in lower case.
            self._labels |= dict.fromkeys([*substitutes(value, value), value.lower(), value.hex().encode()], name)

    def __bool__(self) -> bool:
        return bool(self._labels)

    def search(self, headers: Headers = ()) -> "Search":
        """Over a stream, or over the body of a request with these headers."""
        return Search(self._labels, self._credentials, coding(headers))

    def check(self, *parts: bytes) -> None:
        if self._labels and parts:
            self.search().feed(b"\n".join(parts))

    def check_head(self, head: Request) -> None:
        self.check(head.target.encode("latin-1"), head.authority.encode(), *chain(*head.headers))


class Search:
    """A compressed stream is searched as it is, and also inflated for as long as that works."""

    def __init__(self, labels: Mapping[bytes, str], credentials: Collection[str], coded: bytes) -> None:
        self._credentials = credentials
        self._plain, self._inflated = Finder(labels), Finder(labels)
        self._inflater = Inflater(coded) if coded in CODINGS else None

    def feed(self, piece: bytes) -> None:
        self._find(self._plain, piece)
        if self._inflater is not None:
            try:
                for count, inflated in enumerate(self._inflater.feed(piece, end=False)):
                    self._find(self._inflated, inflated)
                    if count > _MAX_PIECES:
                        raise ValueError
            except ValueError:
                self._inflater = None

    def _find(self, finder: Finder, piece: bytes) -> None:
        if (name := finder.find(piece)) is not None:
            raise Refusal(Reason.CANARY_CREDENTIAL if name in self._credentials else Reason.CANARY_FILE, name)
