"""Checks a task's options against its module's DOCUMENTATION, which is the only copy of the spec.

Ansible's validator does the work, with two differences from a module that runs on a host. An option that is null
counts as left out. And nothing is converted to or from a mapping, so a document reaches its reader as it was written,
and a misplaced secret never turns into a name that an error would quote.

DOCUMENTATION has no keys for rules between options, so two sentences of a description state them:
"Mutually exclusive with O(a) and O(b)." and "Required unless O(a) is given."
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.common.yaml import yaml_load

from ..module_utils._profile.problems import Invalid, Problem


def validate(documentation: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Every documented option, converted to its type or set to its default. Raises Invalid with every mistake."""
    options = documented_options(documentation)
    validator = ArgumentSpecValidator(
        {name: _spec(option) for name, option in options.items()},
        mutually_exclusive=_pairs(options, r"Mutually exclusive with ([^.]+)\."),
        required_one_of=_pairs(options, r"Required unless (\S+) is given\."),
    )
    result = validator.validate({name: value for name, value in arguments.items() if value is not None})
    if result.error_messages:
        unknown = "unknown option: " if result.unsupported_parameters else ""  # Ansible's last message gives no cause
        *messages, last = result.error_messages
        raise Invalid(Problem("", None, "", message) for message in (*messages, unknown + last))
    return dict(result.validated_parameters)


def documented_options(documentation: str) -> dict[str, Any]:
    """The options as ansible-doc shows them: a module's own keys win over its fragments'."""
    document = yaml_load(documentation)
    options: dict[str, Any] = document.get("options", {})
    for fragment in document.get("extends_documentation_fragment", ()):
        source = import_module(f"..doc_fragments.{fragment.removeprefix('airlock.sandbox.')}", __package__)
        for name, option in documented_options(source.ModuleDocFragment.DOCUMENTATION).items():
            options[name] = option | options.get(name, {})
    return options


def _spec(option: Mapping[str, Any]) -> dict[str, Any]:
    types = {key: _STRICT.get(option[key], option[key]) for key in ("type", "elements") if key in option}
    return types | {key: option[key] for key in ("required", "default", "choices") if key in option}


def _pairs(options: Mapping[str, Any], sentence: str) -> list[tuple[str, str]]:
    """Each option, with each other option that its description names in such a sentence."""
    found = {name: " ".join(re.findall(sentence, str(option["description"]))) for name, option in options.items()}
    return [(name, other) for name, others in found.items() for other in re.findall(r"O\((\w+)\)", others)]


# Ansible's messages call a type by its function's name.
def mapping(value: object) -> object:
    if not isinstance(value, dict):
        raise TypeError("write it as keys and values")
    return value


def text(value: object) -> str:
    if type(value) not in (str, int):
        raise TypeError("write one value, in quotes")
    return str(value)


_STRICT = {"dict": mapping, "str": text}
