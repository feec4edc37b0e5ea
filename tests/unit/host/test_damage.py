"""Every stored file, damaged in each way: its sandbox is shut and says why, and nothing else is harmed."""

import copy
import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from airlock.guard.counters import BYTES_IN, BYTES_OUT, MODEL_REQUESTS, Counters
from airlock.guard.records.ledger import Ledger
from airlock.host import files, layout, mounts
from airlock.host.backends.interface import Power
from airlock.host.journal import Journal, audit
from airlock.host.journal.retention import Retention
from airlock.host.layout import SandboxPaths
from airlock.host.mounts.sources import add_guest_written
from airlock.host.operations import damage as survey
from airlock.host.operations import private_copy
from airlock.host.owner import Owner
from airlock.host.state.store import Store
from airlock.host.state.vault import Vault
from airlock.library.policy import Limits
from airlock.library.profile import Mount
from airlock.protocol.control import Usage
from airlock.protocol.events import Event, Kind, Verdict
from airlock.watchdog.review import progress_of
from tests.unit.approvals.helpers import ask, run
from tests.unit.host.stored_files import GUARDS, SHUTTING, UNTRUSTED, WAYS, WITH_SPARE, damage, shuts, unknown
from tests.unit.host.two_sandboxes import KEY, Host, inventory

# Each file, and then each document with its spare gone too, as it is on a host that an earlier release wrote.
FILES = [*((name, False) for name in SHUTTING), *((name, True) for name in WITH_SPARE)]
TIGHTER = inventory(fine_allows=["a.example:443"])


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    top = tmp_path_factory.mktemp("damage")
    with pytest.MonkeyPatch.context() as monkeypatch:
        (top / "host").mkdir()
        host = Host(monkeypatch, top / "host")
        host.use()
        shutil.copytree(host.folder, top / "saved")
        instances = copy.deepcopy(host.backend.by_name)

        def renew():
            shutil.rmtree(host.folder)
            shutil.copytree(top / "saved", host.folder)
            host.backend.by_name, host.backend.created, host.last_seen = copy.deepcopy(instances), [], None

        host.renew = renew
        yield host


@pytest.fixture
def host(used):
    used.renew()
    return used


def lose(path, way="empty"):
    layout.spare(path).unlink(missing_ok=True)
    damage(path, way)


def each_way(host, name, alone):
    """Gives the file, damaged in one way after another on a host that is otherwise as new."""
    for way in (way for way in WAYS if shuts(name, way, alone)):
        print(f"{name}: {way}")
        host.renew()
        if name.startswith("quarantine"):
            host.succeeds("quarantine", "hurt")
        path = host.stored()[name]
        (lose if alone else damage)(path, way)
        yield path


def findings():
    return {each["subject"]: each for each in json.loads(run("doctor", "--json").stdout)}


def spent(host):
    counters = Counters(Limits(), Ledger(host.paths.spent).cells)
    tokens = [counters.tokens(per, datetime.now(UTC).date()) for per in ("day", "month")]
    return [counters.cells[cell] for cell in (BYTES_IN, BYTES_OUT, MODEL_REQUESTS)] + tokens


def test_no_stored_file_is_left_out_of_these_tests(host):
    host.succeeds("quarantine", "hurt")
    assert unknown(host.stored(), "hurt") == []
    assert set(SHUTTING) <= host.stored().keys()
    assert {path.name for path in survey.documents(host.paths)} <= set(SHUTTING)
    in_layout = [path for path in vars(host.paths).values() if isinstance(path, Path) and not path.is_dir()]
    holds_nothing = (host.paths.control_socket, host.paths.broker_socket, host.paths.events, host.paths.sessions)
    names = [path.name for path in in_layout if path not in holds_nothing and "netns" not in path.parts]
    assert unknown(names, "hurt") == []


@pytest.mark.parametrize(("name", "alone"), FILES)
def test_it_is_shut_and_says_why_its_neighbour_goes_on_and_a_run_repairs_it(host, name, alone):
    held = name.startswith("quarantine")
    for path in each_way(host, name, alone):
        listed, found = host.listed(), findings()
        assert (listed["hurt"]["state"], listed["fine"]["state"]) == ("quarantined" if held else "damaged", "open")
        assert (found["sandbox hurt"]["verdict"], found["sandbox fine"]["verdict"]) == ("fail", "ok")
        for said in (listed["hurt"]["cause"], found["sandbox hurt"]["detail"]):
            assert f"{path} is damaged (" in said and "run site.yml" in said and KEY not in said
        assert name in GUARDS or f"{path} is damaged" in host.watchdog_says("hurt")
        assert host.watchdog_says("fine") == ""
        assert run("start", "hurt").exit_code == 1

        assert f"~ repairs {name} (" in host.play(TIGHTER)
        assert [rule.host for rule in Store(SandboxPaths("fine")).revision().policy.egress] == ["a.example"]
        after = ask("status", "hurt")
        assert (after["state"], host.backend.created) == ("quarantined" if held else "open", [])
        assert not host.watchdog_says("hurt") and "is damaged" not in after["cause"]
        assert len(after["grants"]) == (0 if (name, alone) == ("revision.json", True) else 1)
        assert [record["subject"] for record in host.journalled("repaired")] == [name]


@pytest.mark.parametrize(("name", "alone"), FILES)
def test_it_can_be_stopped_quarantined_and_removed(host, name, alone):
    for number, _ in enumerate(each_way(host, name, alone)):
        commands = (("stop", "rm"), ("quarantine", "release", "rm"), ("rm",))[number % 3]
        if name.startswith("quarantine"):
            assert run("rm", "hurt").exit_code == 1
            commands = ("quarantine", "release", "rm")
        for command in commands:
            host.succeeds(command, "hurt")
            assert host.power() is {"stop": Power.STOPPED, "quarantine": Power.FROZEN}.get(command, host.power())
        assert (list(host.listed()), host.power(), host.paths.state.exists()) == (["fine"], None, False)


@pytest.mark.parametrize("name", ["sandbox.json", "revision.json", "secrets.json", "proposals.json", "watched"])
def test_no_command_that_reads_every_sandbox_fails_for_one_that_lost_a_file(host, name):
    lose(host.stored()[name])
    for command in ("list", "status hurt", "report", "proposals", "host halt", "host boot"):
        host.succeeds(*command.split())
    assert "fine" in host.succeeds("list", uid=Owner.named("nobody").uid)
    assert (host.power(), host.listed()["fine"]["state"]) == (Power.STOPPED, "open")


@pytest.mark.parametrize("name", ["sandbox.json", "revision.json", "secrets.json", "spent"])
def test_a_plan_tells_of_the_repair_and_makes_none(host, name):
    lose(host.stored()[name])
    before = {path: path.read_bytes() for path in host.stored().values()}
    assert f"~ repairs {name} (it is empty)" in host.play(check_mode=True)
    assert before == {path: path.read_bytes() for path in before} and host.power() is Power.RUNNING
    host.play()
    host.play()
    assert not host.changed
    host.succeeds("exec", "hurt", "true")


@pytest.mark.parametrize("name", ["sandbox.json", "revision.json", "secrets.json"])
def test_an_orphan_that_lost_its_declaration_stays_shut_and_state_absent_removes_it(host, name):
    lose(host.stored()[name])
    assert "shut until it is listed again" in host.play(TIGHTER[1:])
    assert host.listed()["hurt"]["state"] == "damaged"
    host.play([{"name": "hurt", "state": "absent"}, *TIGHTER[1:]])
    assert list(host.listed()) == ["fine"]


def test_with_its_spare_a_sandbox_keeps_its_owner_and_loses_nothing(host):
    before = {name: host.stored()[name].read_bytes() for name in ("sandbox.json", "secrets.json", "revision.json")}
    for name in before:
        damage(host.stored()[name], "empty")
    assert "sandbox.json is damaged" in host.succeeds("status", "hurt", uid=Owner.named("nobody").uid)
    host.play()
    assert before == {name: host.stored()[name].read_bytes() for name in before}


def test_a_change_that_still_parses_is_damage_and_never_comes_into_force(host):
    host.paths.revision.write_text(host.paths.revision.read_text().replace("granted.example", "wider.example"))
    assert "it is not what Airlock wrote" in ask("status", "hurt")["cause"]
    assert [rule.host for rule in host.store.revision().granted] == ["granted.example"]


def test_lost_secrets_give_new_placeholders_and_a_restart(host):
    old = Vault.of(host.store)
    lose(host.paths.secrets)
    assert "new placeholders" in host.play()
    new = Vault.of(host.store)
    assert new.values == old.values and new.placeholders != old.placeholders and new.canaries != old.canaries
    assert len(host.journalled("started")) == 2 and new.placeholders["KEY"] in host.paths.entry.read_text()


@pytest.mark.parametrize(("name", "starts"), [("secrets.json", 2), ("sandbox.json", 1)])
def test_what_was_repaired_under_a_quarantine_runs_after_its_release_with_the_secrets_that_guard_has(
    host, name, starts
):
    host.succeeds("quarantine", "hurt")
    lose(host.stored()[name])
    host.play()
    assert host.power() is Power.FROZEN
    host.succeeds("release", "hurt")
    assert (host.power(), host.listed()["hurt"]["state"]) == (Power.RUNNING, "open")
    assert len(host.journalled("started")) == starts
    assert Vault.of(host.store).placeholders["KEY"] in host.paths.entry.read_text()


def test_a_run_that_cannot_repair_names_the_file_and_what_it_lacks(host):
    lose(host.paths.secrets)
    with pytest.raises(AssertionError, match=r"no value for KEY.*secrets\.json is damaged"):
        host.play([TIGHTER[0] | {"secrets": {}}, TIGHTER[1]])
    assert len(Store(SandboxPaths("fine")).revision().policy.egress) == 1


def test_a_grant_can_still_be_revoked_after_the_proposals_were_lost(host):
    lose(host.paths.proposals)
    host.play()
    (proposal,) = ask("proposals", "hurt")
    host.succeeds("revoke", proposal["id"])
    assert host.store.revision().grants == ()


def test_lost_names_are_cleared_only_with_a_restart_and_not_under_a_quarantine(host):
    host.succeeds("quarantine", "hurt")
    damage(host.paths.names, "empty")
    assert "after its release" in host.play()
    assert (host.power(), host.paths.names.read_bytes()) == (Power.FROZEN, b"")
    assert "stays shut" in host.succeeds("release", "hurt")
    host.play()
    assert (host.listed()["hurt"]["state"], len(host.journalled("stopped"))) == ("open", 1)


def test_with_a_lost_record_work_is_given_up_only_by_force(host):
    (mirror := layout.workspaces(1001) / "hurt").mkdir(parents=True)
    lose(host.paths.record)
    assert "its work could not be kept, so nothing was deleted" in run("rm", "hurt").output
    assert host.power() is Power.STOPPED
    assert "could not be kept" in host.succeeds("rm", "--force", "hurt")
    assert host.power() is None and mirror.exists()


def test_a_record_that_is_written_anew_knows_that_the_guest_may_hold_work(host, monkeypatch):
    lose(host.paths.record)
    monkeypatch.setattr("airlock.host.apply.converge.converge", lambda request: [])
    host.play(inventory(workspace="/srv/app"))
    record = host.store.record()
    assert isinstance(record.sandbox.workspace, Mount) and record.guest.copy.host_path == "/srv/app"


@pytest.mark.parametrize("declared", [{}, {"workspace": "/srv/app"}])
def test_it_also_knows_of_a_copy_that_the_inventory_no_longer_has_or_gives_to_another(host, monkeypatch, declared):
    (layout.workspaces(Owner.named("daemon").uid) / "hurt").mkdir(parents=True)
    lose(host.paths.record)
    monkeypatch.setattr("airlock.host.apply.converge.converge", lambda request: [])
    host.play(inventory(**declared))
    assert host.store.record().guest.copy.owner.name == "daemon" and private_copy.is_outdated(host.store.record())


def test_a_file_of_a_later_release_shuts_its_sandbox_and_is_not_overwritten(host):
    layout.spare(host.paths.revision).unlink()
    host.paths.revision.write_text(later := '{"format": 2}')
    assert "newer Airlock" in host.listed()["hurt"]["cause"]
    with pytest.raises(AssertionError, match="newer Airlock"):
        host.play(TIGHTER)
    assert host.paths.revision.read_text() == later and len(Store(SandboxPaths("fine")).revision().policy.egress) == 1


@pytest.mark.parametrize("name", ["spent", "watched"])
def test_one_that_is_damaged_and_refused_is_still_stopped_if_it_should_be(host, name):
    damage(host.stored()[name], "empty")
    with pytest.raises(AssertionError, match="sandbox_recreate"):
        host.play(inventory(image="another", state="stopped"))
    assert host.power() is Power.STOPPED


def test_a_run_gives_spares_to_the_files_of_a_release_that_wrote_none(host):
    spares = list(host.folder.rglob("*.spare"))
    for spare in spares:
        spare.unlink()
    assert host.listed()["hurt"]["state"] == "open"
    host.play()
    assert not host.changed and all(spare.exists() for spare in spares)


# Spending


@pytest.mark.parametrize("way", WAYS)
def test_lost_spending_is_counted_again_from_the_journal(host, way):
    host.spend(tokens=300)
    damage(host.paths.spent, way)
    host.play()
    assert spent(host) == [60, 40, 2, 1500, 1500]


def test_spending_that_was_pruned_is_counted_too(host):
    journal = Journal(host.paths.journal, host.paths.journal_anchor, Retention(segment_bytes=1500, segments=2))
    for _ in range(60):
        journal.append("guard", Event(Kind.DNS, Verdict.DENY, "host_not_allowed", "noise.example"))
    assert not any(b'"transfer"' in path.read_bytes() for path in host.paths.journal.glob("*.jsonl"))
    damage(host.paths.spent, "empty")
    assert "count as used up: budget;" in host.play(), "the sums cannot show that each request was settled"
    assert spent(host) == [30, 20, 1, 5000, 1200]


def test_requests_to_an_earlier_model_are_not_forgotten(host):
    damage(host.paths.spent, "empty")
    hurt, fine = inventory()
    moved = hurt["guard"] | {"model_endpoint": {"host": "other.example", "credential": "model"}}
    assert "count as used up: max_model_requests;" in host.play([hurt | {"guard": moved}, fine])


def test_a_new_sandbox_has_spent_nothing_whatever_became_of_its_namesakes_journal(host):
    host.succeeds("rm", "hurt")
    shutil.rmtree(host.paths.journal)
    host.play()
    assert spent(host) == [0] * 5


def test_what_the_watchdog_last_saw_counts_where_it_is_more(host):
    host.spend(tokens=0, settled=False)
    host.last_seen = Usage(bytes_in=10, bytes_out=9000, model_requests=2, tokens=1700)
    damage(host.paths.spent, "empty")
    host.play()
    assert spent(host)[:4] == [30, 9000, 2, 1700]


def test_a_request_that_was_never_settled_uses_up_the_budget(host):
    host.spend(tokens=0, settled=False)
    damage(host.paths.spent, "empty")
    assert "count as used up: budget;" in host.play()
    assert spent(host)[:4] == [30, 20, 2, 5000]


def test_with_a_gap_in_the_journal_every_limit_is_used_up_until_root_starts_afresh(host):
    (segment,) = host.paths.journal.glob("*.jsonl")
    segment.write_bytes(b"".join(line for line in segment.read_bytes().splitlines(True) if b'"transfer"' not in line))
    damage(host.paths.spent, "deleted")
    assert "`airlock reset-spending hurt` starts afresh" in host.succeeds("stop", "hurt") + host.play()
    assert spent(host)[2:4] == [9, 5000]
    assert "only root" in run("reset-spending", "hurt", uid=Owner.named("nobody").uid).output
    host.succeeds("reset-spending", "hurt")
    assert (spent(host), host.journalled("spending_reset")[0]["actor"]) == ([0] * 5, "root")
    host.spend(tokens=4)
    damage(host.paths.spent, "empty")
    host.play()
    assert spent(host) == [30, 20, 1, 4, 4]


def test_a_new_sandbox_of_the_same_name_has_spent_nothing(host):
    host.succeeds("rm", "hurt")
    host.play()
    assert spent(host) == [0] * 5


def test_the_watchers_lost_tokens_count_as_spent(host):
    lose(host.paths.watcher_progress)
    host.play()
    assert progress_of(host.paths).tokens == 777


def test_root_follows_no_link_in_guards_folder(host):
    host.paths.spent.rename(target := host.folder / "target")
    host.paths.spent.symlink_to(target)
    before = target.read_bytes()
    assert "spent (it is no file)" in host.play()
    assert target.read_bytes() == before and not host.paths.spent.is_symlink()


# The files that shut nothing


@pytest.mark.parametrize("way", WAYS)
def test_what_is_never_trusted_is_written_again_or_does_not_matter(host, way):
    host.succeeds("quarantine", "hurt")
    host.succeeds("release", "hurt")
    untrusted = [path for path in host.stored().values() if any(map(path.match, UNTRUSTED))]
    rewritten = {path: path.read_bytes() for path in untrusted if path.name in ("units", "dhcp.conf", "sandbox.conf")}
    for path in untrusted:
        if path.name != "units" or way == "not text":
            damage(path, way)
    assert host.listed()["hurt"]["state"] == "open"
    host.play()
    assert len(rewritten) == 3 and rewritten == {path: path.read_bytes() for path in rewritten}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ["hurt", "000000000001.jsonl"], ids=["anchor", "segment"])
def test_a_damaged_journal_fails_its_audit_and_stops_no_command(host, name, way):
    damage(host.stored()[name], way)
    assert way == "missing field" or audit(host.paths.journal, host.paths.journal_anchor).findings
    host.play(TIGHTER)
    for command in ("list", "report", "stop hurt", "quarantine hurt", "release hurt", "rm hurt"):
        host.succeeds(*command.split())


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ["host.json", "guest-written.json"])
def test_a_damaged_file_of_the_host_shuts_no_sandbox_and_a_run_mends_it(host, name, way):
    add_guest_written([Path("/srv/live")])
    before = (path := layout.STATE / name).read_bytes()
    damage(path, way)
    assert f"{path} is damaged" in findings()["host files"]["detail"]
    assert mounts.guest_written() == {Path("/srv/live")}
    assert {each["state"] for each in host.listed().values()} == {"open"}
    host.play()
    assert path.read_bytes() == before


def test_lost_settings_of_the_host_are_written_anew_and_lost_folders_never_read_as_none(host):
    add_guest_written([Path("/srv/live")])
    lose(layout.settings())
    lose(layout.STATE / "guest-written.json")
    host.play()
    assert host.changed and files.load(layout.settings(), dict)
    with pytest.raises(files.Damaged, match="check the folders"):
        mounts.guest_written()
