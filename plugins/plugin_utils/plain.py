"""Ansible's lazy, tagged and vaulted values as plain data."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ansible import context


def plain(value: object) -> Any:
    """A JSON round trip is the one way that works on every version of ansible-core."""
    return json.loads(json.dumps(value, default=_convert))


def _convert(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, Iterator | range | set) else str(value)


def base_folders(variables: Mapping[str, Any]) -> list[Path]:
    """Where a relative path in a variable is looked for: beside the playbook and beside the inventory."""
    # playbook_dir is an imported playbook's own folder, so the one on the command line comes first.
    named = [Path(playbook).resolve().parent for playbook in context.CLIARGS.get("args", ())]
    known = [Path(plain(folder)) for name in ("playbook_dir", "inventory_dir") if (folder := variables.get(name))]
    return list(dict.fromkeys([*named, *known]))
