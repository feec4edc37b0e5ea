"""What a release stored must open whole in every later one. Never change the files in format1/."""

import json
from pathlib import Path

import pytest

from airlock.host import files, layout
from airlock.host.operations.entry import Entry
from airlock.host.owner import Owner
from airlock.host.state.logins import TEMPLATE, Folder
from airlock.host.state.renewals import Renewals
from airlock.host.state.store import Record, Store
from airlock.host.state.vault import Vault
from airlock.library.codec import encode
from airlock.protocol.quarantine import QuarantineRecord
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.process import Failure
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.plan.deployment import Site
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.revision import Revision
from tests.unit.policy.helpers import INTERCEPT, revision

STORED = Path(__file__).with_name("format1")
KINDS = {
    "host": Site,
    "sandbox": Record,
    "revision": Revision,
    "secrets": Vault,
    "quarantine": QuarantineRecord,
    "entry": Entry,
    "renewals": Renewals,
}


def is_within(old, new):
    if isinstance(old, dict):
        return all(key in new and is_within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


@pytest.mark.parametrize("name", KINDS)
def test_a_file_of_format_1_opens_with_nothing_lost(name):
    (path,) = STORED.rglob(f"{name}.json")
    assert is_within(json.loads(path.read_text()), json.loads(files.render(files.load(path, KINDS[name]))))


def test_a_stored_policy_keeps_its_hash_and_its_revision_the_digest(monkeypatch):
    monkeypatch.setattr(layout, "STATE", STORED)
    (place,) = layout.sandboxes()
    assert Store(place).revision().hash == "b5109aa69d7fd6e2151eeabd212f0dce1718977770999da786948f7841501773"
    assert Store(place).revision().digest == "f464a7249a42d2d38dac8c889842c7d0f342f2379a9bad1a4c26daaac2ba51ed"


def test_a_stored_login_is_found_and_opens_with_nothing_lost(monkeypatch):
    monkeypatch.setattr(layout, "STATE", STORED)
    (path,) = STORED.rglob("login.json")
    folder = Folder.of(TEMPLATE, "claude", Owner("alice", "/home/alice", 1000, 1000), "claude")
    assert is_within(json.loads(path.read_text()), encode(folder.read()))


def test_a_credentials_type_and_command_keep_their_place_in_the_hash():
    credential = {"name": "aws", "type": "aws_sigv4", "hosts": ["aws.test"], "from_command": ["a"], "renew": "1m"}
    built = revision({"l7": INTERCEPT, "credentials": [credential]}, ["aws.test:443"])
    assert built.hash == "36404d4f5637d2034305d65215adcb41ec74d4758958dbe05d8f3b985f481ed2"


@pytest.mark.parametrize(("text", "cause"), [('{"format": 2}', "newer Airlock"), ('{"format": 1, "inci', "damaged")])
def test_a_file_that_cannot_be_read_is_refused_and_not_taken_for_absent(tmp_path, text, cause):
    (tmp_path / "quarantine.json").write_text(text)
    with pytest.raises(Failure, match=cause):
        files.load(tmp_path / "quarantine.json", QuarantineRecord)
