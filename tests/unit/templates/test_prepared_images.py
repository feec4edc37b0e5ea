"""When images are prepared, shared, prepared again and removed."""

import fcntl
import hashlib
from dataclasses import replace
from unittest.mock import Mock

import pytest

from airlock.host import files, layout
from airlock.host.apply import converge, preparing, sweeping, uninstall
from airlock.host.guest import agents
from airlock.host.guest.shell import GuestError
from airlock.host.journal import Reader
from airlock.host.layout import SandboxPaths
from airlock.host.operations import builder, first_boot, lifecycle, private_copy, quarantine, spares
from airlock.host.operations.images import use_lock
from airlock.host.state import images
from airlock.host.state.images import Role
from airlock.host.state.store import Store
from airlock.library.backend import Failure
from airlock.library.codec import encode
from airlock.library.profile import Registry, Sandbox, parse_name
from airlock.protocol.quarantine import QuarantineRecord, incident_at
from tests.unit.host.test_signatures import Key
from tests.unit.templates.helpers import ALICE, BOB, KEY, REGISTRIES, claude, record, template, vault

WEEK = 7 * 86400


def box(name="one", packages=("jq",), **keys):
    return {"name": name, "image": "debian", "overrides": {"packages": list(packages)}} | keys


def coder(version, name="one", **keys):
    return box(name, agent="claude", agent_version=version, secrets={KEY: "k"}, **keys)


def play(host, *sandboxes, templates=(), **options):
    """All lines. Nothing may fail."""
    outcomes = host.offer(*templates, sandboxes=sandboxes, **options).values()
    assert not [each.error for each in outcomes if each.error]
    return "\n".join(line for each in outcomes for line in each.lines)


def roles(host):
    return sorted(found[0] for name in host.images.instances() if (found := images.parse_instance(name)))


def age(seconds):
    for image in images.stored():
        images.save(replace(image, prepared=image.prepared - seconds))


def fail_in_builder(monkeypatch, error):
    attempts = []

    def install(instance):
        attempts.append(instance.name)
        instance.start()
        raise error

    monkeypatch.setattr(first_boot, "install", install)
    return attempts


def test_sandboxes_and_templates_with_the_same_software_share_one_image(host):
    same = (box("one", ["jq", "git"]), box("two", ["git", "jq"], env={"A": "b"}))
    offered = [template(overrides={"packages": ["jq"]})]
    assert play(host, *same, templates=offered, check_mode=True).count("prepare an image of debian with git, jq") == 1
    assert host.images.instances() == []
    play(host, *same, templates=offered)
    assert len(host.images.built) == 1
    assert {record(name).guest.prepared for name in ("one", "two", host.runs("shell"))} == set(host.images.built)


@pytest.mark.parametrize(
    "other",
    [
        {"image": "fedora"},
        {"type": "virtual-machine"},
        {"setup": "make it"},
        {"agent_version": "1.0.1"},
        {"overrides": {"packages": ["jq", "vim"]}},
        {"overrides": {"packages": ["jq"], "network": {"dns": {"servers": ["192.0.2.53"]}}}},
    ],
)
def test_other_software_gets_another_image(host, other):
    play(host, coder("1.0.0"), coder("1.0.0", "two") | other)
    assert record("one").guest.prepared != record("two").guest.prepared


def test_a_sandbox_with_no_software_has_no_image(host):
    play(host, box(packages=[]))
    assert host.images.instances() == ["one"]


def test_no_sandbox_can_have_the_name_of_an_images_instance():
    for role in Role:
        with pytest.raises(ValueError, match="not a sandbox's name"):
            parse_name(role.of(images.new_id()))


def test_a_copy_boots_once_and_under_its_own_policy(host):
    play(host, box())
    journal = list(Reader(SandboxPaths("one").journal).read())
    assert [each["reason"] for each in journal].count("started") == 1
    assert "for provisioning" not in [each.get("detail") for each in journal]


def test_a_builder_gets_nothing_of_the_sandbox_but_its_registrys_secret(host, monkeypatch):
    seen = []
    monkeypatch.setattr(builder, "scrub", lambda shell, _: seen.append((record(shell.name), vault(shell.name))))
    registries = REGISTRIES | {"apt": {"urls": ["https://apt.example"], "credential": "MIRROR"}}
    sandbox = coder("1.0.0", env={"A": "b"}, guard={"canaries": {"credentials": ["BAIT"]}})
    play(host, sandbox, registries=registries, secrets={"MIRROR": "m"})
    ((built, secrets),), own = seen, vault("one")
    assert (built.sandbox.env, built.running, built.guest.handed_over) == ({}, False, False)
    assert (secrets.values, secrets.canaries) == ({"MIRROR": "m"}, {})
    assert secrets.authority != own.authority
    assert secrets.placeholders["MIRROR"] != own.placeholders["MIRROR"]


def test_an_image_goes_with_its_last_user_though_a_batch_names_only_that_one(host):
    play(host, box("one"), box("two"))

    def destroy(name, check=False):
        outcomes = converge.converge(converge.Request((Sandbox(name, state="absent"),), ALICE, check))
        return [line for each in outcomes for line in each.lines if "image" in line]

    assert destroy("one") == []
    assert destroy("two", check=True) == ["remove the image of debian with jq, which nothing uses"]
    assert roles(host) == ["image"]
    assert destroy("two") == ["remove the image of debian with jq, which nothing uses"]
    assert host.images.instances() == list(layout.images().glob("[!.]*")) == []


def test_a_protected_image_stays_and_is_used_again(host):
    play(host, box())
    host.images.protected.update(host.images.built)
    play(host, box(state="absent"))
    play(host, box("two"))
    assert len(host.images.built) == 1


def test_an_old_image_is_prepared_again_only_for_those_who_will_copy_it(host):
    play(host, box())
    age(WEEK)
    assert "prepare an" not in play(host, box())
    assert "prepare an" not in play(host, box(), box("two"), image_max_age="8d")
    assert "again, since it is older" in play(host, box(), box("two"), box("three"))
    assert (len(host.images.built), roles(host)) == (2, ["image"])


def test_a_new_image_replaces_the_spare_but_not_while_the_old_one_is_copied(host):
    host.offer(template())
    (old,) = images.stored()
    age(WEEK)
    with files.locked(use_lock(old.id), fcntl.LOCK_SH):
        host.offer(template())
    assert roles(host) == ["image", "image", "spare", "spare"]
    host.offer(template())
    (new,) = images.stored()
    assert set(host.images.instances()) == {new.name, Role.SPARE.of(new.id)}


def test_a_base_that_was_replaced_on_the_host_is_not_copied_again(host):
    play(host, box())
    host.images.base = "b" * 64
    assert "again, since debian has changed" in play(host, box(), box("two"))


def test_a_failed_refresh_keeps_the_old_image_and_is_tried_once(host, monkeypatch):
    host.offer(template())
    age(WEEK)
    attempts = fail_in_builder(monkeypatch, GuestError("the mirror is down"))
    for outcome in converge_only(host, template(), template("other")):
        assert "the old image stays in use" in outcome.warning
        assert "the mirror is down" in outcome.warning
    assert (len(attempts), roles(host)) == (1, ["image", "spare"])
    assert record(host.runs("shell")).guest.prepared == host.images.built[0]


def converge_only(host, *templates):
    """The instance module's own outcomes."""
    found, real = [], converge.converge
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(converge, "converge", lambda request: found.extend(real(request)) or found)
        host.offer(*templates)
    assert len(found) == len(templates)
    return found


def test_a_setup_that_failed_leaves_nothing_and_can_be_corrected(host, monkeypatch):
    with monkeypatch.context() as patch:
        fail_in_builder(patch, GuestError("could not run setup"))
        assert "`airlock logs airlock-build-" in host.offer(sandboxes=[box(setup="exit 1")])["one"].error
    assert (host.images.instances(), host.names()) == ([], ["one"])
    play(host, box(setup="exit 0"))


def test_a_changed_setup_needs_a_rebuild(host):
    play(host, box(setup="echo one"))
    assert "add one to sandbox_recreate" in host.offer(sandboxes=[box(setup="echo two")])["one"].error
    lines = play(host, box(setup="echo two"), recreate=["one"])
    assert "~ sets setup: script " in lines
    assert (record("one").guest.prepared, roles(host)) == (host.images.built[1], ["image"])


def test_a_builder_that_a_killed_play_left_is_no_orphan_and_goes(host, monkeypatch):
    with monkeypatch.context() as patch:
        (attempts := fail_in_builder(patch, KeyboardInterrupt())).clear()
        patch.setattr(lifecycle, "remove", lambda *_: None)
        with pytest.raises(KeyboardInterrupt):
            host.offer(template())
    host.succeeds("host", "halt")
    host.succeeds("host", "boot")
    assert host.backend.power(attempts[0]) == "stopped"
    assert attempts[0] not in host.offer(template(), check_mode=True)
    with files.locked(preparing.lock()):  # as a play that is alive holds it
        assert sweeping.sweep() == []
    assert roles(host) == ["build"]
    host.offer()
    assert host.images.instances() == host.names() == []


@pytest.mark.parametrize("loss", ["document", "instance"])
def test_a_run_never_installs_and_a_play_makes_good_what_is_lost(host, loss):
    host.offer(template())
    (image,) = images.stored()
    if loss == "instance":
        host.backend.delete(image.name)
    else:
        for path in layout.images().glob("*.json*"):
            path.write_text("{")
    assert "is not prepared yet; ask the operator to run site.yml" in host.refuses("shell")
    host.offer(template())
    host.runs("shell")
    assert (len(host.images.built), roles(host)) == (2, ["image", "spare"])


def test_a_run_takes_the_spare_or_else_copies_and_asks_for_another(host, monkeypatch):
    refills = []
    monkeypatch.setattr(spares, "refill_later", lambda: refills.append(True))
    host.offer(template())
    first, _ = host.runs("shell"), host.runs("shell", "--name", "second")
    host.runs("shell")
    assert (host.images.taken, len(refills), roles(host)) == ([first], 2, ["image"])
    spares.refill()
    assert roles(host) == ["image", "spare"]


def test_a_folder_may_need_a_tool_that_the_base_image_brought(host, monkeypatch):
    monkeypatch.setattr(private_copy, "check", lambda *_: ("git-lfs",))
    monkeypatch.setattr(builder, "programs_among", lambda _, names: names)
    host.offer(template())
    assert "git-lfs" in record(host.runs("shell")).guest.packages


def test_a_play_finds_the_registries_that_a_run_will_need(host, monkeypatch):
    found = {"pypi": Registry(("https://pip.example/simple",))}
    monkeypatch.setattr(preparing, "discover_registries", lambda _, names: {name: found[name] for name in names})
    python = template("python", overrides={"network": {"allowPresets": ["pypi"]}})
    host.offer(template(), python)
    assert record(host.runs("python")).guest.discovered == found
    assert record(host.runs("shell")).guest.discovered == {}
    assert len(host.images.built) == 1


def test_a_new_image_has_the_old_ones_registries_until_they_are_found_again(host, monkeypatch):
    python = template(overrides={"network": {"allowPresets": ["pypi"]}})
    first, moved = ({"pypi": Registry((f"https://{name}.example/simple",))} for name in ("pip", "moved"))
    rounds = [(first, first), (GuestError("pip does not answer"), first), (moved, moved)]
    for number, (answer, known) in enumerate(rounds):

        def discover(_, names, answer=answer):
            if isinstance(answer, GuestError):
                raise answer
            return {name: answer[name] for name in names}

        monkeypatch.setattr(preparing, "discover_registries", discover)
        age(WEEK)
        play(host, templates=[python])
        made = record(host.runs("shell", "--name", f"round-{number}"))
        assert (made.guest.prepared, made.guest.discovered) == (host.images.built[number], known)


def test_the_base_is_checked_for_each_sandbox_against_todays_signers(host, tmp_path):
    key = Key(tmp_path / "key", "ed25519")
    trusting = {"boundary": {"image_signers": [key.public]}}
    guard = {"require_signed_image": True, "image_signatures": [key.sign(host.images.base)]}
    host.offer(template(guard=guard), **trusting)
    journal = Reader(SandboxPaths(host.runs("shell")).journal).read()
    assert [each["subject"] for each in journal if each["reason"] == "image_verified"] == [host.images.base]

    others = {"boundary": {"image_signers": [Key(tmp_path / "other", "ed25519").public]}}
    assert "is a signature of the image" in host.offer(template(guard=guard), **others)["template shell"].error
    assert "no trusted signer has signed" in host.refuses("shell", "--name", "second")
    assert len(host.images.built) == 1


@pytest.mark.parametrize("other_is_signed", [False, True])
def test_a_signed_template_keeps_its_image_when_another_accepts_a_newer_base(host, tmp_path, other_is_signed):
    key, old, new = Key(tmp_path / "key", "ed25519"), host.images.base, "b" * 64
    host.images.local_digest = lambda _: ""  # it is on a server
    trusting = {"boundary": {"image_signers": [key.public]}}
    strict = {"require_signed_image": True, "image_signatures": [key.sign(old)]}
    lenient = strict | {"image_signatures": [key.sign(old), key.sign(new)]} if other_is_signed else {}
    offered = [template("other", guard=lenient), template(guard=strict)]
    play(host, templates=offered, **trusting)
    age(WEEK)
    host.images.base = new
    play(host, templates=offered, **trusting)
    bases = {image.name: image.base for image in images.stored()}
    assert [bases[record(host.runs(name)).guest.prepared] for name in ("other", "shell")] == [new, old]


def test_an_image_that_was_stored_with_no_word_of_signatures_is_still_found(host):
    host.offer(template())
    (image,) = images.stored()
    stored = encode(image)
    del stored["recipe"]["signatures"]
    key = hashlib.sha256(files.render(stored["recipe"]).encode()).hexdigest()
    files.save(images.document(key), stored)
    assert images.load(key) == image


def test_a_new_version_comes_from_an_image_into_the_same_guest(host, monkeypatch):
    play(host, coder("1.0.0"), coder("1.0.0", "idle", state="stopped"))
    installed = []
    monkeypatch.setattr(agents, "install_agent", lambda shell, *_: installed.append(shell.name))
    lines = play(host, coder("1.0.1"), coder("1.0.1", "idle", state="stopped"))
    assert "~ sets agent_version: 1.0.0 -> 1.0.1" in lines
    assert "install claude 1.0.1" in lines
    assert host.images.carried == ["one"]
    host.succeeds("start", "idle")
    assert (host.images.carried, list(map(images.is_builder, installed))) == (["one", "idle"], [True])
    assert (host.backend.created.count("one"), roles(host)) == (1, ["image"])
    assert "install" not in play(host, coder(None), coder("1.0.1", "idle"))


def test_a_users_sandbox_gets_the_new_version_for_its_own_base_image(host):
    host.offer(claude(agent_version="1.0.0", secrets={KEY: "k"}))
    host.succeeds("stop", name := host.runs("claude"))
    host.offer(claude(agent_version="1.0.1", secrets={KEY: "k"}, image="alpine"))
    assert sorted(each.recipe.image for each in images.stored()) == ["alpine", "debian"]
    built = len(host.images.built)
    assert [host.runs("claude")] == host.images.carried == [name]
    assert (len(host.images.built), record(name).guest.agent_version) == (built, "1.0.1")


def lose_base(host, lost="debian"):
    """Gives the list of attempts to prepare it."""
    attempts, digest = [], host.backend.image_digest

    def image_digest(image, virtual):
        if image == lost:
            attempts.append(image)
            raise Failure(f"there is no image {image}")
        return digest(image, virtual)

    host.backend.image_digest = image_digest
    return attempts


def test_a_sandbox_whose_base_is_gone_installs_a_new_version_in_place_or_fails_there(host, monkeypatch):
    play(host, coder("1.0.0"), box("two"))
    lose_base(host)
    with monkeypatch.context() as patch:
        patch.setattr(agents, "install_agent", Mock(side_effect=GuestError("the policy needs the preset npm")))
        outcomes = host.offer(sandboxes=[coder("1.0.1"), box("two")])
    assert "the preset npm" in outcomes["one"].error
    assert (host.backend.power("one"), outcomes["two"].warning) == ("running", "")
    monkeypatch.setattr(agents, "install_agent", install := Mock())
    outcome = host.offer(sandboxes=[coder("1.0.1")])["one"]
    assert "installs its agent under its own policy. No new image could be prepared: there is no" in outcome.warning
    assert (outcome.error, install.call_args.args[0].name, record("one").guest.agent_version) == ("", "one", "1.0.1")


@pytest.mark.parametrize(("state", "meanwhile"), [("started", "running"), ("stopped", "stopped")])
def test_neither_a_restart_nor_a_stop_is_drawn_out_by_preparing_an_agent(host, monkeypatch, state, meanwhile):
    play(host, coder("1.0.0"))
    seen = []
    monkeypatch.setattr(builder, "scrub", lambda *_: seen.append(host.backend.power("one")))
    monkeypatch.setattr(converge, "_restart_cause", lambda *_: "its link is lost")
    planned = play(host, coder("1.0.1", state=state), check_mode=True)
    assert "prepare an image" in planned
    assert "stop it" in play(host, coder("1.0.1", state=state))
    assert seen == [meanwhile]


def test_a_sandbox_that_is_quarantined_while_its_agent_is_prepared_is_not_restarted(host, monkeypatch):
    play(host, coder("1.0.0"))
    monkeypatch.setattr(builder, "scrub", lambda *_: host.succeeds("quarantine", "one"))
    monkeypatch.setattr(converge, "_restart_cause", lambda *_: "its link is lost")
    assert "quarantined, so left as it is" in play(host, coder("1.0.1"))
    assert host.backend.power("one") == "frozen"


@pytest.mark.parametrize("is_running", [False, True])
def test_a_users_sandbox_whose_base_is_gone_keeps_its_version_and_fails_no_play(host, is_running):
    host.offer(claude(agent_version="1.0.0", secrets={KEY: "k"}))
    name = host.runs("claude")
    if not is_running:
        host.succeeds("stop", name)
    lose_base(host)
    outcomes = host.offer(claude(agent_version="1.0.1", secrets={KEY: "k"}, image="alpine"))
    assert [each.error for each in outcomes.values() if each.error] == []
    assert "install claude" not in str(outcomes[name].lines)
    assert f"`airlock rm {name}`" in outcomes["template claude"].warning
    host.succeeds("stop", name)
    result = host.attempt("claude")
    assert (result.exit_code, record(name).guest.agent_version) == (0, "1.0.0")
    assert f"{name} keeps the agent that it has (`airlock rm {name}`" in result.stderr
    host.succeeds("rm", name)
    assert record(host.runs("claude")).guest.agent_version == "1.0.1"


def test_no_image_is_prepared_for_an_orphans_agent(host):
    host.offer(claude(agent_version="1.0.0", secrets={KEY: "k"}))
    host.succeeds("stop", name := host.runs("claude"))
    attempts, newer = lose_base(host), claude(agent_version="1.0.1", secrets={KEY: "k"}, image="alpine")
    host.offer(newer)
    host.offer(newer | {"users": [BOB]})
    assert (record(name).orphan, len(attempts)) == (True, 1)


def test_uninstalling_removes_every_image(host):
    host.offer(template())
    sweeping.remove_all()
    assert host.images.instances() == images.stored() == []


def test_a_quarantined_builder_holds_up_uninstalling_until_it_is_released(host, monkeypatch):
    def systemctl(verb, *_):
        if verb == "disable":
            raise InterruptedError  # what follows would remove this machine's own files

    monkeypatch.setattr(uninstall, "systemctl", systemctl)
    alarm = QuarantineRecord(incident_at(0), "an alarm", "watchdog", 0)
    monkeypatch.setattr(builder, "scrub", lambda shell, _: quarantine.impose(Store(SandboxPaths(shell.name)), alarm))
    host.offer(template())
    (name,) = host.names()
    with pytest.raises(Failure, match=f"sandboxes remain; .* `airlock release {name}`"):
        uninstall.uninstall()
    host.succeeds("release", name)
    with pytest.raises(InterruptedError):
        uninstall.uninstall()
    assert host.names() == host.images.instances() == []
