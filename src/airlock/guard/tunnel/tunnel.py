"""A connection that Guard carries unread, once its first bytes have been checked."""

from __future__ import annotations

import asyncio

from airlock.library.policy import Decision, Reason
from airlock.protocol.events import Event, Kind, Verdict

from ..core import Guard
from ..limits.passage import Passage
from ..messages import Destination
from ..net.channel import Channel
from ..refusal import Refused
from ..rules import Rules
from .opening import MAX_OPENING, Opening, Speech, classify
from .pump import Pump


class SpeaksHttp(Exception):
    """The guest began a request after the tunnel was made. All that it sent is unread again."""


def check_opening(rules: Rules, opening: Opening, to: Destination, inspected: bool) -> None:
    if opening.speech is Speech.MALFORMED:
        raise Refused(Reason.NAME_MISMATCH, detail="The TLS server name cannot be read.")
    if opening.server_name:
        rules.check_claim(opening.server_name, to, inspected)


class Tunnel:
    """The origin's bytes flow at once, for protocols whose server speaks first. The guest's wait for their check."""

    def __init__(self, guard: Guard, guest: Channel, to: Destination, opening: Opening) -> None:
        """`opening` describes what is unread in `guest`."""
        self.address, self.began = "", False
        self._guard, self._guest, self._to, self._opening = guard, guest, to, opening
        self._rules = guard.rules
        self._first = b""
        self._passed = 0
        self._watch = self._rules.tripwires.watch() if self._rules.tripwires else None
        self._directions = 2
        self._outcome: asyncio.Future[Exception | None] = guest.loop.create_future()

    async def run(self, route: Decision) -> None:
        guard, rules, to = self._guard, self._rules, self._to
        with Passage(guard, to, self._forbidden) as passage:
            line = await guard.dialer.connect(rules, rules.guest, to, route)
            try:
                self.address = line.address
                if guard.rules is not rules and self._forbidden(guard.rules):
                    raise Refused(Reason.POLICY_CHANGED)
                event = Event(
                    Kind.CONNECT, Verdict.ALLOW, route.reason, to.host, to.port, line.address, rule=route.rule
                )
                guard.reporter.record(event)
                self.began = True
                await self._pump(line.channel, passage)
                line.channel.close()
                self._guest.close()
            finally:
                line.channel.reset()

    async def _pump(self, origin: Channel, passage: Passage) -> None:
        self._up = Pump(self._guard.pipe, self._guest, origin, passage.count_out, self._screen, self._done)
        down = Pump(self._guard.pipe, origin, self._guest, passage.count_in, None, self._done)
        try:
            if error := await self._outcome:
                raise error
        finally:
            self._up.stop()
            down.stop()

    def _screen(self, data: bytes) -> bytes:
        """What may go on of the guest's bytes."""
        if self._opening.partial:
            data = self._screen_opening(data)
        if self._watch is not None and self._opening.speech is not Speech.TLS:
            self._watch.feed(data)
        elif not self._opening.partial:
            self._up.screen = None
        return data

    def _screen_opening(self, data: bytes) -> bytes:
        self._first += data
        self._opening = classify(self._first)
        if self._opening.speech is Speech.HTTP:
            self._guest.unread(self._first)
            raise SpeaksHttp
        check_opening(self._guard.rules, self._opening, self._to, inspected=False)
        if self._opening.speech is Speech.PARTIAL_TLS:
            return b""
        # Half a line asks nothing of an HTTP server, and may be all that another protocol's client has to say.
        data, self._first = self._first[self._passed :], self._first[-MAX_OPENING:]
        self._passed = len(self._first)
        return data

    def _done(self, error: Exception | None) -> None:
        self._directions -= 1
        if (error or not self._directions) and not self._outcome.done():
            self._outcome.set_result(error)

    def _forbidden(self, rules: Rules) -> bool:
        try:
            check_opening(rules, self._opening, self._to, inspected=False)
        except Refused:
            return True
        decision = rules.guest.dial(self._to.host, self._to.port, self.address)
        return not decision.allowed or decision.inspected
