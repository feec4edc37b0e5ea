from airlock.host.journal import EventType, HostEvent, Journal, Reader, audit
from airlock.host.journal.retention import Retention
from airlock.protocol.events import Event, Kind, Verdict

APPROVAL = HostEvent(EventType.APPROVED, actor="root", entries=("files.example.com:443",))
SMALL = Retention(segment_bytes=1500, segments=3, kept_bytes=4000)


def denial(host="decoy.example.com", **fields):
    return Event(Kind.CONNECT, Verdict.DENY, host=host, port=443, **fields)


class Site:
    """A journal's place on disk. Each `open` stands for another process."""

    def __init__(self, root):
        self.folder, self.anchor = root / "log/box", root / "state/anchors/box"

    def open(self, *limits):
        return Journal(self.folder, self.anchor, *limits)

    def filled(self, count=6):
        journal = self.open()
        journal.append("guard", *(denial(f"h{number}.example.com") for number in range(1, count + 1)))
        return journal

    @property
    def segments(self):
        return sorted(self.folder.glob("*.jsonl"))

    def rewrite(self, change, index=-1):
        path = self.segments[index]
        path.write_bytes(b"".join(change(path.read_bytes().splitlines(keepends=True))))

    def records(self):
        return list(Reader(self.folder).read())

    def reasons(self):
        return [record["reason"] for record in self.records() if record["source"] != "guard"]

    def audit(self):
        return audit(self.folder, self.anchor)

    def faults(self):
        return [(finding.fault, finding.seq) for finding in self.audit().findings]
