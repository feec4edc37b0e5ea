"""Git's HTTP transports (gitprotocol-http). A push is checked by its command list, and its pack then streams."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from airlock.library.policy import Decision, GitRule, Reason, is_ambiguous, l7, loose_segments

from ..messages import Request
from ..refusal import LocalResponse, Refusal
from .coding import Decoder
from .fields import from_form
from .heads import content_type
from .interface import capped, in_text, unreadable
from .pktline import FLUSH, CommandReader, Commands, on_band, packet

MAX_HELD = 1 << 20  # Room for some thousands of refs.
_SERVICE = "git-receive-pack"
_READS = ("GET", "HEAD", "OPTIONS")
_PUSH_PATH = re.compile(rf"/(.+?)(?:\.git)?/(?:{_SERVICE}|info/refs)")
_LFS_OBJECT = re.compile(r"\.git/(?:info/lfs|gitlab-lfs)/objects/[0-9a-f]{64}(?:/\d+)?\Z")
_GIT_FILES = frozenset({"refs", "packed-refs", "head", "objects", "hooks"})


def begin(rules: Sequence[GitRule], head: Request) -> "Push | None":
    """The inspector, if this is a push. What no body could make right is refused now, in the text that git prints."""
    push = is_push(head)
    if push or any(_SERVICE in str(name).lower() for name in from_form(head.query).all("service")):
        if not (decision := l7.git_push(rules, _repository(head))).allowed:
            raise in_text(decision.reason, capped(decision.rule), origin=decision.origin)
    elif _writes_files(rules, head):
        raise in_text(Reason.GIT_BYPASS, capped(f"l7.git allows no {head.method} here; push with git's smart protocol"))
    return Push(rules, head) if push else None


def is_push(head: Request) -> bool:
    """By the most lenient reading of the path."""
    segments = loose_segments(head.path)
    named = head.method not in _READS and any(segment.startswith(_SERVICE) for segment in segments)
    return named or _SERVICE in segments or _SERVICE in content_type(head)


def _repository(head: Request) -> str:
    """By the strictest reading: any other spelling is a name that no rule has."""
    found = _PUSH_PATH.fullmatch(head.path)
    plain = head.query in ("", f"service={_SERVICE}") and "%2f" not in head.path.lower()
    return unquote(found[1]) if found and plain else "a repository in this spelling"


def _writes_files(rules: Sequence[GitRule], head: Request) -> bool:
    """The dumb protocol pushes by WebDAV, and any PUT into a repository can move a ref."""
    if head.method in _READS:
        return False
    if is_ambiguous(head.path) or head.method not in ("POST", "PUT", "PATCH", "DELETE"):
        return True
    if head.method == "POST":
        return False
    if lfs := _LFS_OBJECT.search(head.path):
        return not _GIT_FILES.isdisjoint(loose_segments(head.path[: lfs.start()]))
    segments = loose_segments(head.path)
    inside = any(f"/{rule.repository.casefold()}/" in "/".join(["", *segments, ""]) for rule in rules)
    return inside or any(segment.endswith(".git") or segment in _GIT_FILES for segment in segments)


class Push:
    def __init__(self, rules: Sequence[GitRule], head: Request) -> None:
        self._rules = rules
        self._repository = _repository(head)
        self._decoder = Decoder(head.headers)
        self._reader = CommandReader()
        self._held: bytearray | None = bytearray()
        self._room = MAX_HELD

    def feed(self, data: bytes, end: bool) -> bytes | None:
        if self._held is None:
            return data
        self._held += data
        try:
            decoded = self._decoder.decode(data, self._room)[: self._room]
            self._room -= len(decoded)
            commands = self._reader.feed(decoded)
            if commands is None and (not self._room or len(self._held) > MAX_HELD):
                raise unreadable("the push names too many refs at once", status=413)
            if commands is None and end:
                raise unreadable("the push ends inside its command list")
        except Refusal as problem:
            raise in_text(problem.reason, f"l7.git: {problem.rule}", problem.status) from None
        if commands is None:
            return None
        self._check(commands)
        held, self._held = bytes(self._held), None
        return held

    def _check(self, commands: Commands) -> None:
        decisions = [
            l7.git_push(self._rules, self._repository, update.ref, delete=update.deletes) for update in commands.updates
        ]
        denial = next((decision for decision in decisions if not decision.allowed), None)
        if denial is None:
            return
        if commands.capabilities.isdisjoint({"report-status", "report-status-v2"}):
            raise in_text(denial.reason, capped(denial.rule), origin=denial.origin)
        response = LocalResponse(200, f"application/x-{_SERVICE}-result", _report(commands, decisions), after_body=True)
        raise Refusal(denial.reason, capped(denial.rule), origin=denial.origin, response=response)


def _report(commands: Commands, decisions: list[Decision]) -> bytes:
    """What git shows as "[remote rejected] main -> main (why)". One denied ref stops them all."""
    lines = ["unpack ok\n"]
    for update, decision in zip(commands.updates, decisions, strict=True):
        why = "another ref of this push is denied" if decision.allowed else capped(decision.rule)
        lines.append(f"ng {update.ref} Denied by Airlock: {why}\n")
    report = b"".join(packet(line.encode()) for line in lines) + FLUSH
    return on_band(1, report) + FLUSH if "side-band-64k" in commands.capabilities else report
