"""The one archive that a host gets: `airlock` and the library it shares with the modules."""

from __future__ import annotations

import base64
import hashlib
import io
import zipfile
from pathlib import Path

_COLLECTION = Path(__file__).resolve().parents[2]
_LIBRARY = "ansible_collections/airlock/sandbox"
_CONTENTS = (
    ("src", "airlock/**/*.py", "."),
    ("src", "airlock/**/*.sh", "."),
    ("src", "airlock/**/*.pl", "."),
    (".", "plugins/module_utils/**/*.py", _LIBRARY),
    (".", "plugins/plugin_utils/yaml_files.py", _LIBRARY),
    (".", "plugins/plugin_utils/library.py", _LIBRARY),
)


def build() -> bytes:
    """The same sources give the same bytes: fixed order, times and modes, and no compressor's whims."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as bundle:
        for folder, pattern, prefix in _CONTENTS:
            for source in sorted((_COLLECTION / folder).glob(pattern)):
                name = Path(prefix, source.relative_to(_COLLECTION / folder))
                bundle.writestr(zipfile.ZipInfo(name.as_posix()), source.read_bytes())
    return archive.getvalue()


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def as_text(content: bytes) -> str:
    return base64.b64encode(content).decode()
