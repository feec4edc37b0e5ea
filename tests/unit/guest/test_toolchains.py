"""Reading the settings of go, cargo and mvn, and writing them. tests/tools runs the clients."""

import base64
import tomllib

import pytest

from airlock.host.guest import toolchains
from airlock.host.guest.discovery import image_registries
from airlock.library.backend import Result
from airlock.library.profile import Registry
from tests.unit.guest.test_shell import guest_that_says

REPLACED = '[source.crates-io]\nreplace-with = "a"\n'


def maven(*mirrors):
    return "".join(f"<mirror><mirrorOf>{of}</mirrorOf>\n<url> {url} </url></mirror>" for of, url in mirrors)


def found(preset, *files):
    said = "".join(f"{preset} {base64.b64encode(text.encode()).decode()}\n" for text in files)
    return image_registries(guest_that_says(Result(0, said, ""))).get(preset)


@pytest.mark.parametrize(
    ("preset", "text", "url"),
    [
        ("go", "GOPROXY=https://m.test/go,https://other.test|direct\n", "https://m.test/go"),
        ("go", 'GOPROXY=https://old.test\r\nexport GOPROXY="https://me:secret@m.test/"\r\n', "https://m.test"),
        ("cargo", f'\ufeff{REPLACED}[source.a]\nregistry = "sparse+https://m.test/i/"', "https://m.test/i"),
        ("cargo", f'{REPLACED}[registries.a]\nindex = "https://m.test/i"', "https://m.test/i.git"),
        (
            "cargo",
            f'{REPLACED}[source]\na.replace-with = "b"\nb.registry = "https://m.test/i.git"',
            "https://m.test/i.git",
        ),
        ("maven", maven(("*", "https://all.test"), ("central", "https://m.test/m2")), "https://m.test/m2"),
        ("maven", maven(("*,!central", "https://not.test"), ("x, external:*", "https://m.test")), "https://m.test"),
    ],
)
def test_a_mirror_is_read_from_the_first_file_that_has_one(preset, text, url):
    assert found(preset, "\n", text, text.replace("m.test", "later.test")) == Registry((url,))


@pytest.mark.parametrize(
    ("preset", "text"),
    [
        ("go", "# GOPROXY=https://m.test\nGOPROXY=off"),
        ("go", "GOPROXY=https://$MIRROR/go"),
        ("cargo", "source = 1"),
        ("cargo", "[source"),
        ("cargo", "a = " + "[" * 5000),
        ("cargo", f'{REPLACED}[source.a]\nreplace-with = "crates-io"'),
        ("cargo", f'{REPLACED}[source.a]\ndirectory = "vendor"'),
        ("cargo", f'{REPLACED}[source.a]\nregistry = "sparse+https://m.test/\\"\\n[x]"'),
        ("maven", f"<!-- {maven(('*', 'https://m.test'))} -->"),
        ("maven", maven(("external:http:*", "http://0.0.0.0/"))),
        ("maven", maven(("*", "https://m.test/&lt;x&gt;"))),
        ("maven", "<mirror><mirrorOf>*</mirrorOf></mirror>"),
    ],
)
def test_other_settings_name_no_registry(preset, text):
    assert found(preset, text) is None


def written(preset, registry):
    return [call[3] for call in toolchains.calls({preset: registry}, {"TOKEN": "placeholder"}) if call[0] == "put"]


@pytest.mark.parametrize(
    ("url", "index"),
    [("https://m.test/i", "sparse+https://M.TEST/i/"), ("https://m.test/i.git", "https://x-access-token@m.test/i.git")],
)
def test_cargo_is_pointed_at_a_sparse_index_or_one_in_git(url, index):
    assert tomllib.loads(*written("cargo", Registry((url,))))["source"]["airlock"] == {"registry": index}
    assert found("cargo", *written("cargo", Registry((url,)))).rules == Registry((url,)).rules


def test_cargo_is_not_pointed_at_its_own_registry():
    assert written("cargo", Registry(("https://index.test/config.json",))) == []


def test_each_client_gets_the_placeholder_for_a_registrys_credential():
    private = Registry(("https://m.test/x",), "TOKEN")
    assert tomllib.loads(*written("cargo", private))["registries"]["airlock"]["token"] == "Bearer placeholder"
    assert "<password>placeholder</password>" in written("maven", private)[0]
    assert toolchains.variables({"go": private}, {"TOKEN": "placeholder"}) == {
        "GOPROXY": "https://__token__:placeholder@m.test/x,direct"
    }
