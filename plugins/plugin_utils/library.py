"""Finds, reads and layers the documents that a sandbox names. Each file is read once."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..module_utils._profile.built_in import BUILT_IN, built_in_profile
from ..module_utils._profile.files import MIB, Files, candidates, existing, read_text
from ..module_utils._profile.merge import merge
from ..module_utils._profile.node import Node, quoted, suggestion
from ..module_utils._profile.spec import ProfileSpec, read_spec
from . import yaml_files

API_VERSION = "agentctl.dev/v1"
SUFFIXES = (".yaml", ".yml")


class Library:
    def __init__(self, bases: Iterable[Path], search_path: Node) -> None:
        """A relative path in a variable is looked for in each of `bases`."""
        self._files = Files(bases)
        self._folders = [folder for folders in search_path.each(self._find_folders) for folder in folders]

    def resolve(self, fields: Mapping[str, Node], required: Sequence[ProfileSpec] = ()) -> tuple[str, ProfileSpec]:
        """The image of the field `spec`, if any, and the merge of `required`, `spec` or `profiles`, and `overrides`."""
        spec, profiles, overrides = fields["spec"], fields["profiles"], fields["overrides"]
        if spec.given and profiles.value:
            profiles.refuse("cannot be given with spec, which names its own profiles; keep one of the two")
        image, spec_layers = self._files.read(spec, self._load_spec) or ("", ())
        layers = [*required, *spec_layers, *self.profiles(profiles), *self._overrides(overrides)]
        return image, overrides.attempt(lambda: merge(layers)) or ProfileSpec()

    def profiles(self, node: Node) -> tuple[ProfileSpec, ...]:
        """Those of a list of names and paths that could be read."""
        return tuple(filter(None, map(self._named_profile, node.items())))

    def document(self, node: Node) -> Node | None:
        """The content of the YAML file that a field names."""
        document = self._files.read(node, yaml_files.load)
        if document is None:
            return None
        node.problems.extend(document.problems)
        if not document.given:
            node.refuse(f"{document.file} is empty; write the document in it, or name another file")
        return replace(document, problems=node.problems)

    def text(self, node: Node) -> str | None:
        """The content of the text file that a field names."""
        return self._files.read(node, _load_text)

    def has_file(self, name: str) -> bool:
        return name.isprintable() and bool(existing(candidates(name, self._files.bases)))

    def _named_profile(self, node: Node) -> ProfileSpec | None:
        name = node.value
        if isinstance(name, str) and ("/" in name or name.endswith(SUFFIXES)):
            stem = Path(name).stem
            cure = f"correct the path, or write {stem} alone for the built-in profile" if stem in BUILT_IN else ""
            return self._files.read(node, self._load_profile, cure)
        if path := node.parsed(self._search, None):
            return self._files.read_at(path, node, self._load_profile)
        return built_in_profile(name) if isinstance(name, str) and name in BUILT_IN else None

    def _search(self, name: str) -> Path | None:
        """None for a built-in profile that no file replaces."""
        found = existing(path for suffix in SUFFIXES for path in candidates(name + suffix, self._folders))
        if len(found) > 1:
            raise ValueError(f"the profile {quoted(name)} is both {found[0]} and {found[1]}; rename one of them")
        if found or name in BUILT_IN:
            return found[0] if found else None
        known = {path.stem for folder in self._folders for suffix in SUFFIXES for path in folder.glob(f"*{suffix}")}
        searched = ", ".join(map(str, self._folders)) or "the search path, which is empty"
        raise ValueError(
            f"no profile {quoted(name)} is built in or in {searched}; {suggestion(name, {*known, *BUILT_IN})}"
        )

    def _find_folders(self, name: str) -> list[Path]:
        paths = candidates(name, self._files.bases)
        if folders := [path for path in existing(paths) if path.is_dir()]:
            return folders
        raise ValueError(f"no such folder: {' or '.join(map(str, paths))}; create it or remove it from the list")

    def _overrides(self, node: Node) -> tuple[ProfileSpec, ...]:
        """Nothing if they are faulty: the stand-ins for refused values would contradict other layers."""
        known = len(node.problems)
        layer = read_spec(node, self._files)
        return (layer,) if len(node.problems) == known else ()

    def _load_profile(self, path: Path) -> ProfileSpec:
        return yaml_files.load(path).read(lambda node: read_spec(_body(node, "Profile"), self._files))

    def _load_spec(self, path: Path) -> tuple[str, tuple[ProfileSpec, ...]]:
        return yaml_files.load(path).read(self._read_spec_document)

    def _read_spec_document(self, node: Node) -> tuple[str, tuple[ProfileSpec, ...]]:
        """Its image and its layers."""
        fields = _body(node, "Spec").fields("image", "profiles", "overrides", required=["image"])
        layers = self.profiles(fields["profiles"]) + self._overrides(fields["overrides"])
        return fields["image"].parsed(parse_image, ""), layers


def _load_text(path: Path) -> str:
    return read_text(path, MIB)


def parse_image(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9/][!-~]{0,1023}", text):
        raise ValueError(f"{quoted(text)} is not an image; write its name with no spaces, such as images:debian/13")
    return text


def _body(node: Node, kind: str) -> Node:
    """Checks what surrounds a document's `spec`."""
    if not node.given:
        node.refuse(f"is empty; write a {kind} in it, or name another file")
        return node
    fields = node.fields("apiVersion", "kind", "metadata", "spec")
    for key, wanted in (("apiVersion", API_VERSION), ("kind", kind)):
        if fields[key].value != wanted:
            found = quoted(str(fields[key].value)) if fields[key].given else "missing"
            fields[key].refuse(f"is {found}, and must be exactly {wanted}; correct it, or name another file")
    metadata = fields["metadata"].fields("name", "description", required=["name"] if kind == "Profile" else [])
    metadata["description"].text()
    if not metadata["name"].text(default=kind).strip() and kind == "Profile":
        metadata["name"].refuse("is empty; give the profile a name")
    return fields["spec"]
