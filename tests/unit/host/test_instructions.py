"""What an agent is told of its sandbox."""

from dataclasses import replace

from airlock.host.guest import instructions
from airlock.library.policy import AllowRule, Boundary, Canaries, Egress, Grant, Revision
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.policy import GuardPolicy, Model

POLICY = GuardPolicy(
    (Egress("model.test", 443), Egress("docs.test", 443, ("GET",), ("/guide",))), model=Model("model.test")
)


def allowed(revision):
    return instructions.text(revision).split("```")[1].strip().splitlines()


def test_it_names_what_the_policy_allows_and_how_to_ask():
    assert allowed(Revision(POLICY)) == ["model.test (model calls only)", "docs.test:443 (GET under /guide)"]
    assert "airlock ask HOST:PORT" in instructions.text(Revision(POLICY))
    assert allowed(Revision()) == ["nothing"]


def test_a_download_only_host_is_marked():
    held = Revision(POLICY, l7=replace(Revision().l7, download_only=("*.docs.test",)))
    assert allowed(held)[1] == "docs.test:443 (GET under /guide) (download only)"


def test_a_model_that_the_guest_cannot_reach_is_left_out():
    assert allowed(Revision(POLICY, topology="outside")) == ["docs.test:443 (GET under /guide)"]


def test_canaries_the_boundary_and_grants_do_not_show():
    hidden = replace(
        Revision(POLICY),
        canaries=Canaries(("AWS_KEY",), ("trap.test",)),
        boundary=Boundary(blocked_hosts=("paste.test",)),
        grants=(Grant("1", (AllowRule("granted.test"),), "root"),),
    )
    assert instructions.text(hidden) == instructions.text(Revision(POLICY))


def test_a_long_policy_does_not_fill_the_models_context():
    lines = allowed(Revision(GuardPolicy(tuple(Egress(f"h{number}.test", 443) for number in range(5000)))))
    assert (len(lines), lines[-1]) == (41, "and 4,960 more")
