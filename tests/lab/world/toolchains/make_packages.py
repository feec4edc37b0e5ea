"""Writes one small package for each of go, cargo and Maven, laid out as their registries are."""

import hashlib
import io
import json
import sys
import tarfile
import zipfile
from pathlib import Path

POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>test.lab</groupId><artifactId>greeting</artifactId><version>1</version><packaging>pom</packaging></project>"""


def write(path: str, content: str | bytes) -> None:
    file = Path(sys.argv[1], path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)


def go_module(name: str, version: str) -> None:
    manifest, packed = f"module {name}\n", io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(f"{name}@{version}/go.mod", manifest)
        archive.writestr(f"{name}@{version}/greeting.go", 'package greeting\n\nconst Text = "hello from go"\n')
    write(f"{name}/@v/list", f"{version}\n")
    write(f"{name}/@v/{version}.info", json.dumps({"Version": version}))
    write(f"{name}/@v/{version}.mod", manifest)
    write(f"{name}/@v/{version}.zip", packed.getvalue())


def crate() -> None:
    files = {
        "Cargo.toml": '[package]\nname = "greeting"\nversion = "1.0.0"\n',
        "src/lib.rs": 'pub const TEXT: &str = "hello from cargo";\n',
    }
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"greeting-1.0.0/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    checksum = hashlib.sha256(packed.getvalue()).hexdigest()
    entry = {"name": "greeting", "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum}
    write("config.json", json.dumps({"dl": "https://downloads.lab.test/crates", "api": "https://crates.lab.test"}))
    write("gr/ee/greeting", json.dumps(entry) + "\n")
    write("crates/greeting/1.0.0/download", packed.getvalue())


go_module("lab.test/greeting", "v1.0.0")
go_module("google.golang.org/api", "v0.162.0")  # the host asks for this one, to learn where files are kept
crate()
write("maven2/test/lab/greeting/1/greeting-1.pom", POM)
write("maven2/test/lab/greeting/1/greeting-1.pom.sha1", hashlib.sha1(POM.encode(), usedforsecurity=False).hexdigest())
