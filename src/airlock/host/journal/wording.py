"""A record in words. The result holds a guest's text as it is: escape it for wherever it is shown."""

from airlock.library.policy import hosts

from .chain import Record


def outcome(record: Record) -> str:
    """Guard's verdict, or who wrote a host event."""
    return str(record.get("verdict", record["source"]))


def destination(record: Record) -> str:
    host = str(record.get("host") or record.get("address", ""))
    return hosts.destination(host, record.get("port") or None)


def describe(record: Record) -> str:
    if record["source"] == "guard":
        what = [record["kind"], record.get("method"), destination(record) + record.get("path", "")]
        # `rule` is a phrase of its own, such as "no rule allows x", and so takes no label.
        code = record.get("reason") if record.get("reason") != record["kind"] else ""
        remarks = [": ".join(filter(None, (code, record.get("rule"))))]
    else:
        what = [record["reason"], record.get("subject")]
        remarks = []
    remarks += [wording.format(record[name]) for name, wording in _REMARKS.items() if record.get(name)]
    said = ", ".join(filter(None, remarks))
    words = " ".join(filter(None, [*what, *record.get("entries", ()), said and f"({said})"]))
    return f"{words}: {record['detail']}" if record.get("detail") else words


_REMARKS = {
    "status": "status {}",
    "credential": "credential {}",
    "bytes_out": "{:,} B out",
    "bytes_in": "{:,} B in",
    "model": "model {}",
    "tokens": "{:,} tokens",
    "tokens_in": "{:,} input",
    "tokens_cached": "{:,} cached",
    "tokens_out": "{:,} output",
    "count": "{:,} times",
    "actor": "by {}",
    "policy_hash": "policy {:.12}",
}
