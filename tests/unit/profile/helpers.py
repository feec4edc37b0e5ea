import textwrap

import pytest

from ansible_collections.airlock.sandbox.plugins.module_utils._profile.node import Node
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.problems import Invalid
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.spec import read_spec
from ansible_collections.airlock.sandbox.plugins.plugin_utils.library import Library
from ansible_collections.airlock.sandbox.plugins.plugin_utils.yaml_files import loads

HEAD = "apiVersion: agentctl.dev/v1\nkind: {kind}\nmetadata: {{name: test}}\nspec:\n"


def write(path, body, kind="Profile"):
    """A document whose body starts on line 5."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(HEAD.format(kind=kind) + textwrap.indent(textwrap.dedent(body).strip("\n"), "  ") + "\n")
    return path


def spec_of(text, file="p.yml"):
    return loads(textwrap.dedent(text).lstrip("\n"), file).read(read_spec)


def resolve(folder, profile_path=None, **options):
    def read(node):
        fields = node.fields("profiles", "spec", "overrides", "profile_path")
        return Library([folder], fields["profile_path"]).resolve(fields)

    return Node.root({**options, "profile_path": profile_path}).read(read)


def problems(action, *args, **kwargs):
    with pytest.raises(Invalid) as caught:
        action(*args, **kwargs)
    return caught.value.problems


def only_problem(action, *args, **kwargs):
    [problem] = problems(action, *args, **kwargs)
    return problem
