"""`setup`, `agent_version` and `sandbox_image_max_age`, as people write them."""

import pytest

from airlock.library.profile import Invalid
from ansible_collections.airlock.sandbox.plugins.plugin_utils.deployment import check

SCRIPT = "#!/bin/sh\necho ü\n"


@pytest.fixture
def read(tmp_path):
    return lambda **keys: check({"sandboxes": [{"name": "a", "image": "b", **keys}]}, [tmp_path]).deployment.sandboxes[
        0
    ]


@pytest.mark.parametrize("name", ["./boot.sh", "boot", "with space.sh", "./with space.sh", "{}/boot.sh"])
@pytest.mark.parametrize(
    "saved", [SCRIPT, "\ufeff" + SCRIPT.replace("\n", "\r\n"), SCRIPT.replace("\n", "\r"), SCRIPT[:-1]]
)
def test_a_file_means_the_same_however_it_was_saved(read, tmp_path, name, saved):
    (tmp_path / name.format(tmp_path)).write_bytes(saved.encode())
    assert read(setup=name.format(tmp_path)).setup == SCRIPT


@pytest.mark.parametrize("text", ["pip install uv", "/usr/bin/make -C /opt", "ldconfig\n", "./a\n./b\n", "x " * 9000])
def test_anything_else_is_shell_text(read, text):
    assert read(setup=text).setup == text.removesuffix("\n") + "\n"


@pytest.mark.parametrize("name", ["./bot.sh", "bot.sh", "scripts/boot", "/no/boot.sh", "./boot.sh --fast", "./a b.sh"])
def test_a_mistyped_name_is_told_and_not_run(read, tmp_path, name):
    (tmp_path / "boot.sh").write_text(SCRIPT)
    with pytest.raises(Invalid, match="setup: no such file"):
        read(setup=name)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [(b" \r\n", "is empty"), (SCRIPT.encode("utf-16"), "not UTF-8"), (b"a\0b", "not a shell script")],
)
def test_a_file_that_is_no_script_is_refused(read, tmp_path, content, complaint):
    (tmp_path / "boot.sh").write_bytes(content)
    with pytest.raises(Invalid, match=complaint):
        read(setup="boot.sh")


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"setup": ["make"]}, "must be text"),
        ({"setup": "./"}, "cannot be read"),
        ({"agent_version": "1.2.3"}, "no effect without an agent"),
        ({"agent": "cursor", "agent_version": "1.2.3"}, "only its latest"),
        ({"agent": "claude", "agent_version": 2.1}, "put it in quotes"),
        *(
            ({"agent": "claude", "agent_version": version}, "not an exact version")
            for version in ("latest", "^2.1.0", "2.1", "v2.1.0", "2.1.0\n", "2.1.0 --x", "file:/x", "")
        ),
    ],
)
def test_a_mistake_is_told(read, keys, complaint):
    with pytest.raises(Invalid, match=complaint):
        read(**keys)


@pytest.mark.parametrize("version", ["2.1.358", "0.72.0-preview.1"])
def test_an_exact_version_is_kept(read, version):
    assert read(agent="gemini", agent_version=version).agent_version == version


@pytest.mark.parametrize("age", [7, "0d", "soon"])
def test_an_age_is_a_duration(age):
    assert check({"image_max_age": "12h"}, []).deployment.site.image_max_age == 12 * 3600
    with pytest.raises(Invalid, match="sandbox_image_max_age"):
        check({"image_max_age": age}, [])
