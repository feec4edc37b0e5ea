import threading
from unittest.mock import Mock

import pytest
import yaml

from airlock.host import files, layout
from airlock.host.guest.shell import GuestError
from airlock.host.journal import EventType, HostEvent
from airlock.host.operations import learning, quarantine
from airlock.host.operations.learning import MAX_SUGGESTIONS
from airlock.library.compiler import Site
from airlock.library.profile import Registry
from airlock.protocol.events import Event, Kind, Verdict
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.decider import Decider
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.reasons import Reason
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.allow_file import load_allow_file
from tests.unit.approvals.helpers import ALICE, Box, ask, run
from tests.unit.policy.helpers import NO_HOST, revision


def reached(host, port=443):
    return Event(Kind.CONNECT, Verdict.ALLOW, Reason.OPENED, host, port)


def refused(host, port, reason=Reason.HOST_NOT_ALLOWED):
    return Event(Kind.CONNECT, Verdict.DENY, reason, host, port)


def looked_up(host, record_type="A"):
    return Event(Kind.DNS, Verdict.DENY, Reason.HOST_NOT_ALLOWED, host, method=record_type)


def entries(*options):
    return [each["entry"] for each in ask("suggest", "box", *options)["suggestions"]]


def reaches(box, host):
    return Decider(box.store.revision(), NO_HOST).connect(host, 443).allowed


def test_a_window_opens_public_hosts_inside_the_boundary_until_it_is_closed():
    box = Box(boundary={"blocked_hosts": ["bad.example"]})
    before = box.store.revision().hash
    assert ask("open", "box", "--for=15m", "--by=carol")["hash"] != before
    assert reaches(box, "any.example")
    assert not any(reaches(box, host) for host in ("bad.example", "10.0.0.1", "169.254.169.254"))
    assert ask("open", "box", "--close")["hash"] == before
    ask("open", "box", "--close")
    assert [note["actor"] for note in box.notes("window_opened") + box.notes("window_closed")] == ["carol", "root"]


@pytest.mark.parametrize(
    ("options", "why"), [([], "either"), (["--for=1m", "--close"], "either"), (["--for=4h1s"], "at most 4h")]
)
def test_a_window_needs_a_bounded_time(options, why):
    box = Box()
    assert why in run("open", "box", *options).output
    assert box.store.revision().opened is None


def test_only_root_opens_and_never_a_quarantined_sandbox_though_it_can_be_closed():
    box = Box()
    assert "only root" in run("open", "box", "--for=1m", uid=ALICE).output
    ask("open", "box", "--for=1m")
    quarantine.impose(box.store, quarantine.new_record("a test", "root"))
    assert ask("open", "box", "--close")["open_until"] is None
    assert "while it is quarantined" in run("open", "box", "--for=1m").output
    assert not reaches(box, "any.example")


def test_both_forms_of_a_draft_read_back_as_the_same_entries(tmp_path):
    box = Box()
    box.record(reached("a.example"), reached("a.example", 80), refused("2606:4700::1111", 853), looked_up("b.example"))
    wanted = ["a.example:80,443", "[2606:4700::1111]:853", "b.example:443"]
    (tmp_path / "allow.txt").write_text(text := run("suggest", "box", uid=ALICE).output)
    assert [str(rule) for rule in load_allow_file(tmp_path / "allow.txt")] == wanted
    assert yaml.safe_load(run("suggest", "box", "--yaml").output) == wanted
    assert [line.split()[0] for line in text.splitlines() if "the port is a guess" in line] == ["b.example:443"]
    assert len(revision(allow=wanted).policy.egress) == 4


def test_a_port_that_was_seen_replaces_the_guess_and_an_allowed_one_is_left_out():
    box = Box()
    box.record(looked_up("git.example"), reached("git.example", 22))
    box.record(reached("pkg.example.com"), refused("pkg.example.com", 80, Reason.PORT_NOT_ALLOWED))
    assert entries() == ["git.example:22", "pkg.example.com:80"]


def test_nothing_is_suggested_that_is_a_canary_blocked_allowed_or_no_destination():
    guard = {"canaries": {"hostnames": ["*.vault.example"]}}
    box = Box(guard=guard, allow=["ssh.example:22"], boundary={"blocked_hosts": ["bad.example"]})
    ask("approve", box.propose("granted.example"))
    names = (
        "x.vault.example",
        "bad.example",
        "ssh.example",
        "granted.example",
        "wpad",
        "guard.internal",
        "lan.example",
    )
    box.record(*map(looked_up, names), looked_up("good.example"), looked_up("1.0.0.10.in-addr.arpa", "PTR"))
    box.record(*map(looked_up, ("*.wide.example", "a.example\nb.example", "-odd.example", "a.example:22")))
    box.record(refused("10.0.0.1", 22), refused("127.0.0.1", 80), refused("lan.example", 443, Reason.PRIVATE_ADDRESS))
    box.record(Event(Kind.CANARY, Verdict.DENY, Reason.CANARY_FILE, "drop.example", 443))
    box.record(refused("busy.example", 443, Reason.RATE_LIMIT))
    assert entries() == ["good.example:443"]


def test_a_draft_starts_at_the_last_window_and_never_before_the_sandbox_was_made():
    box = Box()
    box.record(looked_up("namesake.example"))
    box.store.log(HostEvent(EventType.CREATED))
    box.record(looked_up("before.example"))
    assert entries() == ["before.example:443"]
    ask("open", "box", "--for=1m")
    box.record(reached("first.example"))
    ask("open", "box", "--for=5m")
    box.record(reached("second.example"))
    assert entries() == ["first.example:443", "second.example:443"]
    assert entries("--since=1h") == ["first.example:443", "second.example:443", "before.example:443"]


def test_a_flood_of_denials_is_cut_short_and_does_not_push_out_what_was_reached():
    box = Box()
    box.record(*(looked_up(f"h{number}.example") for number in range(MAX_SUGGESTIONS + 9)), reached("z.example"))
    draft = ask("suggest", "box")
    assert (draft["suggestions"][0]["entry"], draft["left_out"]) == ("z.example:443", 10)


def offers():
    return {each["preset"]: each for each in ask("suggest", "box")["presets"]}


def test_a_preset_is_offered_with_all_that_it_adds_and_the_draft_stays_an_allow_file(tmp_path):
    box = Box(allow=["api.github.com:443"])
    box.record(looked_up("github.com"), reached("codeload.github.com"), reached("gitlab.com", 22))
    box.record(looked_up("api.anthropic.com"), looked_up("github.com.example"))
    (offer,) = offers().values()
    assert (offer["preset"], offer["covers"]) == ("github", ["codeload.github.com:443", "github.com:443"])
    assert "raw.githubusercontent.com:443" in offer["adds"]
    assert not {"api.github.com:443", *offer["covers"]} & set(offer["adds"])
    (tmp_path / "allow.txt").write_text(text := run("suggest", "box", uid=ALICE).output)
    assert "sudo airlock allow box github" in text
    assert [str(rule) for rule in load_allow_file(tmp_path / "allow.txt")] == entries()
    assert yaml.safe_load(run("suggest", "box", "--yaml").output) == entries()
    ask("allow", "box", "github")
    assert offers() == {}


def test_a_registrys_preset_is_offered_by_the_sites_hosts_whatever_port_was_guessed():
    Box().record(looked_up("mirror.example"))
    assert offers() == {}
    files.save(layout.settings(), Site(registries={"apt": Registry(("http://mirror.example/debian",))}))
    assert offers() == {"apt": {"preset": "apt", "covers": ["mirror.example:443"], "adds": ["mirror.example:80"]}}


def test_pypi_is_offered_by_the_hosts_own_pip_and_a_draft_does_not_need_its_answer(monkeypatch):
    Box().record(looked_up("index.example"))
    index = Registry(("https://index.example/simple", "https://files.example"))
    monkeypatch.setattr(learning, "discover_registries", lambda _, names: dict.fromkeys(names, index))
    assert offers()["pypi"]["adds"] == ["files.example:443"]
    monkeypatch.setattr(learning, "discover_registries", Mock(side_effect=GuestError("no index")))
    assert (entries(), offers()) == (["index.example:443"], {})


def test_pip_is_asked_only_if_there_is_a_draft_and_is_not_waited_for(monkeypatch):
    released, answered = threading.Event(), threading.Event()
    pip = Mock(side_effect=lambda *_: (released.wait(30), answered.set(), {})[-1])
    monkeypatch.setattr(learning, "discover_registries", pip)
    monkeypatch.setattr(learning, "_PIP_SECONDS", 0.01)
    box = Box()
    assert entries() == [] and not pip.called
    box.record(looked_up("index.example"))
    assert entries() == ["index.example:443"] and not answered.is_set()
    released.set()
    assert answered.wait(30)


def test_no_preset_is_offered_that_the_boundary_would_refuse():
    Box(boundary={"blocked_hosts": ["api.github.com"]}).record(looked_up("github.com"))
    assert (entries(), offers()) == (["github.com:443"], {})
