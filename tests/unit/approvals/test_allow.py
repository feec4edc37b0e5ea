import pytest
import yaml

from airlock.host import files, layout
from airlock.host.operations import entries, quarantine
from airlock.host.state.origin import Origin
from airlock.library.compiler import Site
from airlock.library.policy import Decider, Reason
from airlock.library.profile import Registry
from tests.unit.approvals.helpers import ALICE, Box, ask, run
from tests.unit.policy.helpers import INTERCEPT, NO_HOST, policy, revision

DOCS = "docs.example.com:443"
MIRROR = Registry(("https://index.example/simple", "https://files.example"))


def reaches(box, host="docs.example.com", port=443):
    return Decider(box.store.revision(), NO_HOST).connect(host, port).allowed


def test_one_step_grants_journals_and_leaves_an_id_to_revoke():
    box = Box()
    before, said = box.store.revision(), run("allow", "box", "https://Docs.Example.com", "--by=carol").output
    assert reaches(box)
    assert not reaches(box, port=22)
    (listed,) = ask("proposals")
    assert f"sudo airlock revoke {listed['id']}" in said
    assert f"Gains  destination: {DOCS}" in said
    assert "Guest says" not in run("proposals").output
    assert [(note["actor"], note["entries"]) for note in box.notes("approved")] == [("carol", [DOCS])]
    assert ask("revoke", listed["id"])["hash"] == before.hash


def test_it_approves_what_the_guest_asked_for_or_was_denied_and_files_no_second_proposal():
    box = Box()
    waiting, denied = box.propose(DOCS), box.propose("a.example")
    ask("deny", denied)
    assert [ask("allow", "box", entry)["proposal"]["id"] for entry in (DOCS, "a.example")] == [waiting, denied]
    assert [each.state for each in box.proposals()] == ["approved", "approved"]


def test_a_proposal_that_the_grant_covers_waits_no_longer_and_any_other_does():
    box = Box()
    covered = box.propose(DOCS, "*.x.cdn.example:443")
    others = [box.propose(*asked) for asked in ([DOCS, "a.example"], ["x.cdn.example"], ["*.docs.example.com:443"])]
    granted = ask("allow", "box", "docs.example.com", "*.cdn.example:443")["proposal"]["id"]
    assert [each["id"] for each in ask("status", "box")["proposals"]] == others
    assert f"replaced by {granted}" in run("approve", covered).output


def test_it_ends_on_time_and_allowing_again_counts_from_now(later):
    box = Box()
    first = ask("allow", "box", DOCS, "--for=1h")["proposal"]["id"]
    later(3000)
    assert ask("allow", "box", DOCS, "--for=1h")["proposal"]["id"] == first
    later(3000)
    assert reaches(box)
    later(700)
    assert not reaches(box)
    assert ask("allow", "box", DOCS)["proposal"]["id"] != first
    assert not ask("allow", "box", DOCS)["changed"]
    assert reaches(box)


@pytest.mark.parametrize(
    ("entry", "why"),
    [
        ("bad.example.net", "the boundary blocks bad.example.net"),
        ("*.example.org", "canary_allowed"),
        ("169.254.169.254:80", "allowed_and_blocked"),
        ("gitlab", "the boundary blocks gitlab.com"),
        ("githb", "did you mean github?"),
        ("a.example/path", "a rule covers a whole host"),
        ("\x1b[2J.example", "is not a host name"),
    ],
)
def test_one_refused_entry_leaves_no_grant_and_no_proposal(entry, why):
    guard = {"canaries": {"hostnames": ["vault.example.org"]}}
    box = Box(guard=guard, boundary={"blocked_hosts": ["bad.example.net", "gitlab.com"]})
    before, refused = box.store.revision(), run("allow", "box", DOCS, entry)
    assert (refused.exit_code, box.store.revision(), box.proposals()) == (1, before, [])
    assert why in refused.output
    assert "\x1b" not in refused.output
    assert ask("allow", "box", DOCS)["changed"]


def test_it_stays_under_the_boundarys_ceiling_and_a_refusal_is_journalled():
    box = Box(boundary={"allowed_hosts": ["*.example.com"]})
    assert "allowed_hosts does not include" in run("allow", "box", "a.example", "--by=carol").output
    assert [(note["actor"], note["entries"]) for note in box.notes("verification_failed")] == [("carol", ["a.example"])]


def test_an_owner_a_quarantine_and_a_check_grant_nothing():
    box = Box()
    assert "only root" in run("allow", "box", DOCS, uid=ALICE).output
    assert f"destination: {DOCS}" in run("allow", "box", DOCS, "--check").output
    assert ask("allow", "box", DOCS, "--check")["proposal"]["state"] == "pending"
    quarantine.impose(box.store, quarantine.new_record("a test", "root"))
    assert "while it is quarantined" in run("allow", "box", DOCS).output
    assert (box.store.revision().grants, box.proposals(), box.notes("approved")) == ((), [], [])


def test_a_registry_preset_takes_the_sites_hosts_and_no_key():
    box = Box()
    files.save(layout.settings(), Site(registries={"pypi": Registry(MIRROR.urls, "MIRROR_TOKEN")}))
    assert "gets its credential MIRROR_TOKEN only from a profile" in run("allow", "box", "pypi").output
    assert reaches(box, "index.example")
    assert reaches(box, "files.example")
    assert box.store.revision().secret_names == ()


def test_a_registry_that_is_not_known_is_discovered_on_the_host_and_kept_only_with_a_grant(monkeypatch):
    box = Box(boundary={"blocked_hosts": ["bad.example"]})
    monkeypatch.setattr(entries, "discover_registries", lambda _, names: dict.fromkeys(names, MIRROR))
    ask("allow", "box", "pypi", "--check")
    assert run("allow", "box", "pypi", "bad.example").exit_code == 1
    assert box.store.record().guest.discovered == {}
    ask("allow", "box", "pypi")
    assert box.store.record().guest.discovered == {"pypi": MIRROR}
    assert reaches(box, "files.example")


WORDS = ("docs.example.com:80,443", "*.cdn.example", "[2606:4700::1]:443", "gitlab")


def test_the_line_for_a_profile_allows_just_what_the_grant_does():
    box = Box(allow=[])
    kept = revision(network=yaml.safe_load(run("allow", "box", *WORDS).output.splitlines()[-1])["network"])
    assert kept.policy.egress == box.store.revision().granted != ()


def test_it_names_the_entry_of_the_inventory_to_edit_since_a_built_in_profile_cannot_be():
    box = Box()
    assert "add this to the `overrides` of box in the inventory" in run("allow", "box", DOCS).output
    box.store.amend(origin=Origin("claude", "/home/alice/app"))
    assert "add this to the `overrides` of the template claude in" in run("allow", "box", DOCS).output


def test_an_explicit_policy_gets_egress_rules_since_no_profile_can_widen_it():
    box = Box(guard=policy(), allow=[])
    line = ask("allow", "box", *WORDS)["keep"]["line"]
    assert revision(policy(*yaml.safe_load(line)["egress"])).policy.egress == box.store.revision().granted != ()


def test_a_template_that_takes_no_profiles_hosts_is_named():
    Box(guard={"policy_template": "no_network"}, allow=[])
    assert "policy_template: no_network" in run("allow", "box", DOCS).output


def test_it_lifts_no_rule_on_requests():
    box = Box(guard={"l7": INTERCEPT | {"http": [{"host": "docs.example.com", "methods": ["GET"]}]}})
    ask("allow", "box", "*.example.com")
    decider = Decider(box.store.revision(), NO_HOST)
    assert decider.request("docs.example.com", 443, "https", "GET", "/").allowed
    assert not decider.request("docs.example.com", 443, "https", "PUT", "/").allowed


def downloading(allow=("github.com:443",)):
    return Box(guard={"l7": INTERCEPT, "download_only": ["github", "*.pkg.example"]}, allow=allow)


@pytest.mark.parametrize(
    ("entry", "name", "port"),
    [
        ("github", "api.github.com", 443),
        ("github.com", "github.com", 22),
        ("github.com:8443", "github.com", 8443),
        ("*.pkg.example", "up.pkg.example", 443),
        ("UP.pkg.example.:443", "up.pkg.example", 443),
    ],
)
def test_a_host_that_is_download_only_stays_so_under_a_grant(entry, name, port):
    box = downloading()
    said = run("allow", "box", entry).output
    decider = Decider(box.store.revision(), NO_HOST)
    assert decider.connect(name, port).inspected  # so it is no tunnel, for SSH or anything else
    assert decider.request(name, port, "https", "GET", "/a").allowed
    for method, path in (("PUT", "/a"), ("POST", "/a/b.git/git-receive-pack")):
        assert decider.request(name, port, "https", method, path).reason is Reason.DOWNLOAD_ONLY
    assert "to download only" in said
    assert "does not cover" not in said


@pytest.mark.parametrize("entry", ["ssh.github.com:443", "*.github.com", "140.82.112.3:22", "140.82.112.3"])
def test_no_grant_reaches_a_download_only_host_by_another_name(entry):
    box = downloading()
    assert "download_only_bypass" in run("allow", "box", entry).output
    assert "download_only_bypass" in run("approve", box.propose(entry)).output
    assert box.store.revision().grants == ()
    assert "download_only does not cover docs.example.com." in run("allow", "box", DOCS).output
    assert reaches(box)


@pytest.mark.parametrize("order", [1, -1])
def test_two_grants_do_not_add_up_to_a_way_round_download_only(order):
    box = downloading(allow=[])
    first, second = ["up.pkg.example:8443", "140.82.112.3:8443"][::order]
    ask("allow", "box", first)
    assert "download_only_bypass" in run("allow", "box", second).output
    assert len(box.store.revision().grants) == 1
