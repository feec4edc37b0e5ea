"""What `airlock` prints in the guest. The script there only carries its arguments here."""

from collections.abc import Iterable, Sequence

from airlock import briefing
from airlock.library.policy import Decider, Reason, hosts
from airlock.protocol.events import Event, Verdict
from airlock.text import printable

HELP = f"""\
This is an Airlock sandbox: the network reaches only what its policy allows.

  airlock denials    what was last refused, and why
  airlock status     what is allowed
  {briefing.HOW_TO_ASK}
                     asks a person to allow one host or several
"""
_MOST_HOSTS = 500


def status(decider: Decider) -> str:
    revision = decider.revision
    sections = {
        "Allowed": briefing.allowed(revision, _MOST_HOSTS),
        "Granted by a person": briefing.granted(revision, _MOST_HOSTS),
        "Open for a while": ["any public host"] if revision.opened is not None else [],
    }
    return "".join(f"{title}:\n{_indented(lines)}" for title, lines in sections.items() if lines)


def denials(decider: Decider, events: Iterable[Event]) -> str:
    """The newest last, each once."""
    newest_first = dict.fromkeys(_denial(decider, event) for event in reversed(list(events)))
    return "".join(reversed(newest_first)) or "Nothing has been refused lately.\n"


def read_request(words: Sequence[str]) -> tuple[list[str], str]:
    """The entries and the reason among the arguments of `ask`, or ValueError."""
    entries, reason, rest = [], "", iter(words)
    for word in rest:
        option, joined, value = word.partition("=")
        if option == "--reason":
            reason = value if joined else next(rest, "")
        else:
            entries.append(word)
    if not entries or not reason.strip() or any(entry.startswith("-") for entry in entries):
        raise ValueError(f"Name the host, and say why you need it: {briefing.HOW_TO_ASK}")
    return entries, reason


def asked(entries: Sequence[str]) -> str:
    return (
        f"Asked for {', '.join(entries)}. Nothing changes until a person approves it on the host, where\n"
        "`airlock proposals` and `airlock watch` show it. Once granted, it is in `airlock status` here.\n"
    )


def _denial(decider: Decider, event: Event) -> str:
    reason = Reason(event.reason)
    where = hosts.destination(event.host or event.address, event.port or None)
    what = f"{event.method} {where}{event.path}" if event.path else where
    lines = [f"{reason.sentence} ({reason})", *([event.detail] if event.detail else [])]
    if reason in briefing.ASKABLE:
        port = event.port or 443  # a look-up does not say which port is meant
        ask = briefing.HOW_TO_ASK.replace("HOST:PORT", hosts.destination(event.host, port))
        lines.append("It is allowed now." if decider.connect(event.host, port).allowed else f"To ask for it: {ask}")
    return f"{'Failed' if event.verdict is Verdict.ERROR else 'Refused'}: {printable(what)}\n{_indented(lines)}"


def _indented(lines: Iterable[str]) -> str:
    return "".join(f"    {printable(line)}\n" for line in lines)
