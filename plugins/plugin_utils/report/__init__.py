"""The HTML report: what `airlock report --json` printed on each host, as one page that loads and runs nothing."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

FORMAT = 1
_HERE = Path(__file__).parent
_MAX_PROBLEM = 600


@dataclass(frozen=True)
class Host:
    name: str
    report: Mapping[str, Any] | None = None
    problem: str = ""  # why there is no report
    detail: str = ""


def page(results: Mapping[str, Mapping[str, Any]]) -> str:
    """`results` has each host's registered result of the command."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_escaped,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": "{:,}".format, "size": _size, "timestamp": _timestamp}
    style = (_HERE / "page.css").read_text("utf-8")
    return environment.get_template("page.html.j2").render(
        hosts=[_host(name, result) for name, result in sorted(results.items())],
        now=datetime.now(UTC).isoformat(),
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
    )


def summary(results: Mapping[str, Mapping[str, Any]]) -> dict[str, list[Any]]:
    """The page as data, with none of a guest's free text: AWX hands it to later jobs as variables."""
    hosts = [_host(name, result) for name, result in sorted(results.items())]
    found = [(host.name, sandbox) for host in hosts if host.report for sandbox in host.report["sandboxes"]]
    return {
        "silent_hosts": [host.name for host in hosts if not host.report],
        "sandboxes": [
            {
                "host": host,
                "sandbox": sandbox["name"],
                "state": sandbox["state"],
                "allowed": sandbox["activity"]["allowed"],
                "denied": sum(sandbox["activity"]["denials"]),
                "incidents": len(sandbox["incidents"]),
                "journal_intact": not sandbox["audit"]["findings"],
            }
            for host, sandbox in found
        ],
        "proposals": [
            {"host": host, "sandbox": sandbox["name"], "id": proposal["id"], "entries": proposal["entries"]}
            for host, sandbox in found
            for proposal in sandbox["proposals"]
            if proposal["state"] == "pending"
        ],
    }


def _host(name: str, result: Mapping[str, Any]) -> Host:
    detail = str(result.get("stderr") or result.get("msg", "")).strip()[:_MAX_PROBLEM]
    if result.get("unreachable"):
        return Host(name, problem="unreachable", detail=detail)
    if result.get("rc") != 0:
        return Host(name, problem="no report", detail=detail)
    report = json.loads(result["stdout"])
    if report["format"] != FORMAT:
        return Host(name, problem="no report", detail="It runs another release of Airlock; run site.yml on it.")
    return Host(name, report)


def _escaped(value: object) -> Markup:
    """Beyond HTML's escapes: no invisible or direction-changing character, and no brace for Ansible to template."""
    if isinstance(value, Markup):
        return value
    text = "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in str(value))
    return Markup(str(escape(text)).replace("{", "&#123;"))


def _size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.{0 if unit == 'B' else 1}f} {unit}"
        count /= 1024
    return f"{count:,.1f} TiB"


def _timestamp(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone(UTC):%Y-%m-%d %H:%M}"
