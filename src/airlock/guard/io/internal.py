"""http://guard.internal/: shows the guest its own policy and last denials, and takes proposals. It approves nothing."""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from airlock.library.policy import Reason, document, hosts, meaning, parse_allow_entry
from airlock.protocol.events import MAX_ENTRIES, Event, Kind, Verdict, fits_entry

from ..config import Config
from ..messages import Chunk, Request
from ..refusal import LocalResponse, Refusal
from ..server import Guard
from . import guest_command, responses
from .responses import HOW_TO_PROPOSE
from .sides import GuestSide

MAX_PROPOSAL = 8192
PROPOSALS_PER_MINUTE = 10
_SHAPE = f'Send {{"allow": ["HOST:PORT"], "reason": "WHY"}}, with 1 to {MAX_ENTRIES} entries.'


async def serve(guard: Guard, request: Request, guest: GuestSide, checked: Callable[[], Awaitable[Chunk]]) -> None:
    """`checked` gives the next chunk of the body that the pipeline has passed."""
    route = request.method, request.path
    if route == ("POST", "/proposals"):
        response = _propose(guard, await _body(guest, checked))
    elif route == ("POST", "/command"):
        response = _command(guard, (await _body(guest, checked)).decode(errors="replace").split("\0")[:-1])
    elif route in (("GET", "/"), ("HEAD", "/")):
        denials = [event.data() for event in reversed(guard.reporter.denials)]
        response = _json(200, {"propose": HOW_TO_PROPOSE, "denials": denials} | _policy(guard.config))
    else:
        response = _json(404, {"error": "There is only GET / and POST /proposals.", "propose": HOW_TO_PROPOSE})
    await responses.send(guest, response)


def read_proposal(body: bytes) -> tuple[tuple[str, ...], str]:
    """Its entries as Guard spells them, and its reason; or ValueError with the cure."""
    try:
        proposal = json.loads(body)
    except (ValueError, RecursionError):
        raise ValueError(f"That is not JSON. {_SHAPE}") from None
    match proposal:
        case {"allow": [*listed], "reason": str(reason), **other} if not other and listed and reason.strip():
            if all(isinstance(entry, str) for entry in listed):
                return _spelled(listed, reason)
    raise ValueError(_SHAPE)


def _spelled(listed: Sequence[str], reason: str) -> tuple[tuple[str, ...], str]:
    if len(listed) > MAX_ENTRIES:
        raise ValueError(f"Ask for at most {MAX_ENTRIES} hosts at a time.")
    entries = tuple(dict.fromkeys(str(parse_allow_entry(entry)) for entry in listed))
    if not all(map(fits_entry, entries)):
        raise ValueError("An entry is too long.")
    return entries, reason.strip()


def _command(guard: Guard, words: list[str]) -> LocalResponse:
    decider = guard.config.guest
    match words:
        case []:
            return _text(200, f"{guest_command.HELP}\n{guest_command.denials(decider, guard.reporter.denials)}")
        case ["denials"]:
            return _text(200, guest_command.denials(decider, guard.reporter.denials))
        case ["status"]:
            return _text(200, guest_command.status(decider))
        case ["ask", *rest] if "--help" not in rest:
            try:
                entries, reason = _spelled(*guest_command.read_request(rest))
            except ValueError as error:
                return _text(400, f"airlock: {error}\n")
            _record(guard, entries, reason)
            return _text(202, guest_command.asked(entries))
    return _text(200 if {"help", "--help", "-h"} & set(words) else 400, guest_command.HELP)


def _propose(guard: Guard, body: bytes) -> LocalResponse:
    try:
        entries, reason = read_proposal(body)
    except ValueError as error:
        # The message may quote the body, so it goes to the guest alone.
        raise Refusal(
            Reason.BAD_REQUEST, detail="Not a proposal.", response=_json(400, {"error": str(error)})
        ) from None
    _record(guard, entries, reason)
    url = f"http://{hosts.INTERNAL}/"
    note = f"Nothing changes until an operator approves. Approved entries appear under grants at {url}"
    return _json(202, {"proposed": entries, "base_hash": guard.config.revision.base_hash, "note": note})


def _record(guard: Guard, entries: tuple[str, ...], reason: str) -> None:
    if wait := guard.counters.proposals.admit(PROPOSALS_PER_MINUTE):
        raise Refusal(Reason.RATE_LIMIT, f"{PROPOSALS_PER_MINUTE} proposals a minute", retry_after=wait)
    base_hash = guard.config.revision.base_hash
    guard.reporter.record(
        Event(Kind.PROPOSAL, Verdict.ALLOW, Reason.PROPOSAL, detail=reason, entries=entries, base_hash=base_hash)
    )


async def _body(guest: GuestSide, checked: Callable[[], Awaitable[Chunk]]) -> bytes:
    body = (await checked()).data
    while len(body) <= MAX_PROPOSAL and not guest.ended:
        await guest.wait()
        body += (await checked()).data
    if len(body) > MAX_PROPOSAL:
        raise Refusal(Reason.BAD_REQUEST, detail=f"A proposal has at most {MAX_PROPOSAL} bytes.", status=413)
    return body


def _policy(config: Config) -> dict[str, object]:
    """Canaries, the boundary and the commands that give keys are left out: they are not the guest's to know."""
    revision = config.revision
    credentials = tuple(replace(each, from_command=(), renew=0) for each in revision.policy.credentials)
    return {
        "hash": revision.hash,
        "base_hash": revision.base_hash,
        "policy": document(replace(revision.policy, credentials=credentials)),
        "l7": meaning(revision.l7),
        "grants": [str(rule) for grant in revision.grants for rule in grant.rules],
        "open": revision.opened is not None,
    }


def _json(status: int, data: object) -> LocalResponse:
    return LocalResponse(status, "application/json", json.dumps(data).encode() + b"\n")


def _text(status: int, text: str) -> LocalResponse:
    return LocalResponse(status, "text/plain; charset=utf-8", text.encode())
