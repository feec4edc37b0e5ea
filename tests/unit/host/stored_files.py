"""Each file that a host keeps for a sandbox, and each way in which one can be damaged. The lab's tests use this too."""

import json
from fnmatch import fnmatch

# By name, in any of a sandbox's folders. Damage to one of these shuts the sandbox.
ON_DISK = ("sandbox", "revision", "secrets", "quarantine", "entry", "proposals", "watcher", "settings", "renewals")
WITH_SPARE = tuple(f"{name}.json" for name in ON_DISK)
UNDER_RUN = ("watched", "lease.json", "reported.json", "excused.json", "protected.json")
GUARDS = ("spent", "names")
KEYS = ("key", "key.pub")
SHUTTING = (*WITH_SPARE, *(f"{name}.spare" for name in WITH_SPARE), *UNDER_RUN, *GUARDS, *KEYS)
# No decision rests on what these hold: they are written again whenever they differ, or are never read.
UNTRUSTED = (
    *("announced", "units", "dhcp.conf", "sandbox.conf", "policy-hash", "incident-*.txt", ".*.lock", ".reserve"),
    *(".*.stopped", "filter"),
)
# Only their being there counts.
MARKS = ("ready", "published", "booting", "login")
# The journal records damage to these as tampering, and goes on. Its anchor has the sandbox's name.
JOURNALS = ("*.jsonl", "*.kept", "*.totals")


def unknown(names, sandbox):
    """Those that no list here has, and so no test damages."""
    patterns = (*SHUTTING, *UNTRUSTED, *MARKS, *JOURNALS, sandbox)
    return sorted(name for name in names if not any(fnmatch(name, pattern) for pattern in patterns))


def _edited(edit):
    """An edit of a document's first field. Any other file gets some JSON."""

    def damage(content):
        try:
            data = json.loads(content)
        except ValueError:
            data = {"format": 1, "field": ""}
        edit(data, min(data.keys() - {"format"}))
        return json.dumps(data).encode()

    return damage


def _retype(data, field):
    data[field] = 7 if isinstance(data[field], str) else "seven"


# From what a file holds to what it is left with. None deletes it.
WAYS = {
    "empty": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "not text": lambda content: b"\xff\xfe" + content,
    "null": lambda content: b"null\n",
    "a list": lambda content: b"[1]\n",
    "no fields": lambda content: b'{"format": 1}\n',
    "wrong type": _edited(_retype),
    "unknown field": _edited(lambda data, field: data.update(surprise=1)),
    "missing field": _edited(lambda data, field: data.pop(field)),
    "deleted": lambda content: None,
}


def shuts(name, way, alone=False):
    """Whether that is damage. `alone` is with the spare gone too, so that nothing tells what the file held."""
    has_witness = name in WITH_SPARE and not alone
    if way == "deleted":  # most are optional, and so is a spare
        return has_witness or name in (
            "sandbox.json",
            "revision.json",
            "secrets.json",
            "protected.json",
            *GUARDS,
            *KEYS,
        )
    if way == "missing field":  # every field of these has a default, which an earlier release may have relied on
        return has_witness or name not in ("revision.json", "secrets.json")
    return True


def damage(path, way):
    """In place, as a careless command or a bad disk would."""
    if (content := WAYS[way](path.read_bytes())) is None:
        path.unlink()
    else:
        path.write_bytes(content)
