"""DNS questions over UDP, answered with the model's first.

A guest can ask much faster than Guard answers, and a full socket drops whatever comes next. So Guard empties the socket
before it answers anything, and does the dropping itself: the model's questions wait in one queue, and the rest in
another. A dropped question gets no answer, and its client asks again.
"""

import asyncio
import contextlib
import re
import socket
from collections import deque
from collections.abc import Callable

from ..server import Guard
from .dns import MAX_QUERY

MAX_WAITING = 2048  # in each queue
_READ, _ANSWERED = 512, 2  # in each turn of the loop
_HEADER = 12

_Queue = deque[tuple[bytes, socket.socket, tuple[str, int]]]


class Questions:
    def __init__(self, guard: Guard, answer: Callable[[bytes], bytes | None]) -> None:
        self._guard, self._answer, self._loop = guard, answer, asyncio.get_running_loop()
        self._for_model: _Queue = deque()
        self._others: _Queue = deque()
        self._next_turn: asyncio.Handle | None = None
        self._learn_the_model()
        guard.on_configure.add(self._learn_the_model)

    def receive(self, sock: socket.socket) -> None:
        for _ in range(_READ):
            try:
                query, sender = sock.recvfrom(MAX_QUERY)
            except OSError:
                break
            queue = self._for_model if self._model_name.match(query, _HEADER) else self._others
            if len(queue) < MAX_WAITING:
                queue.append((query, sock, sender))
        if self._next_turn is None:
            self._answer_some()

    def _answer_some(self) -> None:
        self._next_turn = None
        batch = [queue.popleft() for _ in range(_ANSWERED) if (queue := self._for_model or self._others)]
        if self._for_model or self._others:
            self._next_turn = self._loop.call_soon(self._answer_some)
        for query, sock, sender in batch:
            if (reply := self._answer(query)) is not None:
                with contextlib.suppress(OSError):  # the lease has run out
                    sock.sendto(reply, sender)

    def _learn_the_model(self) -> None:
        names = b"|".join(map(_as_sent, self._guard.config.model_hosts)) or b"(?!)"
        self._model_name = re.compile(names, re.IGNORECASE)


def _as_sent(pattern: str) -> bytes:
    """An expression for the name as a question spells it: each label after its length, and then a zero."""
    labels = (label.encode() for label in (*pattern.split("."), ""))
    return b"".join(rb"[^\0]+" if label == b"*" else re.escape(bytes([len(label)]) + label) for label in labels)
