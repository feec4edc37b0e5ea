"""`airlock run` with a key that has several parts."""

from tests.unit.templates.helpers import BOB, claude, vault

BEDROCK = {"agent_provider": "bedrock", "env": {"AWS_REGION": "eu-west-1"}}
SHARED = {"AWS_ACCESS_KEY_ID": "shared-id", "AWS_SECRET_ACCESS_KEY": "shared-secret", "AWS_SESSION_TOKEN": "shared"}
HERS = {"AWS_ACCESS_KEY_ID": "her-id", "AWS_SECRET_ACCESS_KEY": "her-secret"}


def export(monkeypatch, variables):
    for name in SHARED:
        monkeypatch.setenv(name, variables.get(name, ""))


def test_the_callers_aws_key_is_taken_whole_and_never_mixed_with_the_templates(host, monkeypatch):
    host.offer(claude(**BEDROCK, secrets=SHARED))
    export(monkeypatch, {"AWS_SESSION_TOKEN": "stray"})
    assert vault(host.runs("claude", user=BOB)).values == SHARED
    export(monkeypatch, {"AWS_ACCESS_KEY_ID": "her-id"})
    assert "export AWS_SECRET_ACCESS_KEY and" in host.refuses("claude")
    for exported in (HERS, HERS | {"AWS_SESSION_TOKEN": "later"}):
        export(monkeypatch, exported)
        assert vault(host.runs("claude")).values == exported
    export(monkeypatch, HERS)
    assert "takes no key" in host.refuses("claude", "-e", "COPY=her-secret")


def test_an_id_alone_does_not_make_the_templates_secret_the_callers_own(host, monkeypatch):
    host.offer(claude(**BEDROCK, secrets=SHARED))
    export(monkeypatch, {})
    host.succeeds("stop", host.runs("claude"))
    for key_id in ("shared-id", "her-id"):
        export(monkeypatch, {"AWS_ACCESS_KEY_ID": key_id})
        assert "export AWS_SECRET_ACCESS_KEY and" in host.refuses("claude")
