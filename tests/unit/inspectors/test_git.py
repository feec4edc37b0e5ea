import gzip

import pytest

from airlock.guard.inspectors.pktline import packet
from tests.unit.inspectors.helpers import HOST, Route

ROUTE = Route(git=[{"host": HOST, "repository": "org/app", "push": ["refs/heads/agent/*"]}])
TARGET = "/org/app.git/git-receive-pack"
TYPE = {"content-type": "application/x-git-receive-pack-request"}
OLD, NEW, ZERO = b"1" * 40, b"2" * 40, b"0" * 40
CAPABILITIES = b"\0 report-status side-band-64k"
GOOD, MAIN = (b"%s %s refs/heads/%s" % (OLD, NEW, name) for name in (b"agent/a", b"main"))
SIGNATURE = [b"-----BEGIN PGP SIGNATURE-----\n", b"\n", b"iQEz+/==\n", b"-----END PGP SIGNATURE-----\n"]


def framed(*lines):
    return b"".join(map(packet, lines)) + b"0000"


def signed(*lines, headers=(b"certificate version 0.1\n", b"pusher A <a@example.com> 1 +0000\n")):
    return framed(b"push-cert" + CAPABILITIES, *headers, b"\n", *lines, b"push-cert-end\n")


def push(body, piece=1 << 16, target=TARGET, headers=TYPE):
    return ROUTE.send(body, piece, target=target, headers=headers)


SHAPES = {
    "plain": lambda command: framed(command + CAPABILITIES) + b"PACK",
    "with a line end": lambda command: framed(command + CAPABILITIES + b"\n"),
    "second": lambda command: framed(GOOD + CAPABILITIES, command + b"\n"),
    "shallow": lambda command: framed(b"shallow " + OLD + b"\n", command + CAPABILITIES),
    "options": lambda command: framed(command + CAPABILITIES + b" push-options") + framed(b"ci.skip") + b"PACK",
    "sha256": lambda command: framed(command.replace(OLD, b"1" * 64).replace(NEW, b"2" * 64) + CAPABILITIES),
    "signed": lambda command: signed(GOOD + b"\n", command + b"\n", *SIGNATURE),
}


@pytest.mark.parametrize("piece", [1, 4096])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_refs_of_a_push_are_judged_in_every_shape(shape, piece):
    for headers, encode in ((TYPE, bytes), (TYPE | {"content-encoding": "gzip"}, gzip.compress)):
        good, bad = (push(encode(SHAPES[shape](command)), piece, headers=headers) for command in (GOOD, MAIN))
        assert (good.reason, bad.reason, bad.forwarded) == ("allowed", "git_ref", None)
        assert b"ng refs/heads/main Denied by Airlock" in bad.refusal.response.body


@pytest.mark.parametrize("zero", [ZERO, b"0" * 64])
def test_creating_a_branch_passes_and_deleting_it_does_not(zero):
    other = b"1" * len(zero)
    assert push(framed(b"%s %s refs/heads/agent/a" % (zero, other))).reason == "allowed"
    assert push(framed(b"%s %s refs/heads/agent/a" % (other, zero))).reason == "git_ref"


def test_the_probe_before_a_chunked_push_passes():
    assert push(b"0000").reason == "allowed"


def test_only_the_command_list_is_held():
    assert push(framed(GOOD + CAPABILITIES) + b"PACK" + bytes(8 << 20), 4096).most_held == 0


def test_a_refusal_takes_the_form_that_the_client_asked_for():
    banded, bare, silent = (
        push(framed(MAIN + asked)).refusal.response for asked in (CAPABILITIES, b"\0report-status", b"")
    )
    assert bare.body.startswith(b"000eunpack ok\n")
    assert banded.body == packet(b"\1" + bare.body) + b"0000"
    assert (banded.status, bare.status, silent.status) == (200, 200, 403)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        packet(GOOD),
        packet(GOOD) + b"0001" + framed(MAIN),
        packet(GOOD) + b"0004" + framed(MAIN),
        b"+" + framed(GOOD)[1:],
        framed(GOOD + b"\n" + MAIN),
        framed(GOOD + b"\0a\n" + MAIN),
        framed(GOOD + b"/../../main"),
        framed(GOOD + b" refs/heads/main"),
        framed(GOOD + b".lock"),
        framed(GOOD + b"\xff"),
        framed(GOOD, GOOD + b"\0" + MAIN),
        framed(GOOD.replace(NEW, b"0" * 64)),
        framed(GOOD, b"push-cert\0"),
        signed(GOOD + b"\n"),
        signed(GOOD + b"\n" + MAIN + b"\n", *SIGNATURE),
        signed(GOOD + b"\n", *SIGNATURE, MAIN + b"\n", *SIGNATURE),
        signed(GOOD + b"\n", SIGNATURE[0], MAIN + b"\n", *SIGNATURE),
        signed(GOOD + b"\n", *SIGNATURE, headers=[b"pusher a\n\n" + MAIN + b"\n"]),
        signed(GOOD + b"\n", *SIGNATURE)[:-4] + framed(MAIN),
        framed(*[GOOD] * 11_000),
    ],
    ids=lambda body: repr(body[-40:]),
)
def test_a_command_list_that_git_would_not_write_is_refused(body):
    outcome = push(body)
    assert (outcome.reason, outcome.forwarded) == ("uninspectable", None)


@pytest.mark.parametrize("target", [TARGET, "/org/app/git-receive-pack", "/org/%61pp.git/git-receive-pack"])
def test_the_repository_may_be_spelled_with_or_without_its_suffix(target):
    assert [push(framed(each), target=target).reason for each in (GOOD, MAIN)] == ["allowed", "git_ref"]


@pytest.mark.parametrize("headers", [TYPE, {}])
@pytest.mark.parametrize(
    "target",
    [
        "/org/other.git/git-receive-pack",
        "/org/app.wiki.git/git-receive-pack",
        "/org/app.git.git/git-receive-pack",
        "/org/app.git/../other.git/git-receive-pack",
        "/org/app.git/git-receive-pack/../../other.git/git-receive-pack",
        "/org%2fapp.git/git-receive-pack",
        "//org/app.git/git-receive-pack",
        "/org/app.git/git-receive-pack/",
        "/org/app.git/git-receive-pack;x",
        "/org/app.git/git-receive-pack?repository=other",
        "/org/app.git/git-receive-p%61ck",
        "/org/app.git/git-receive-p%2561ck",
        "/org/app.git/GIT-RECEIVE-PACK",
        "/org/app.git/git-receive-pack%00",
    ],
)
def test_another_repository_or_spelling_is_refused(target, headers):
    outcome = push(framed(GOOD), target=target, headers=headers)
    assert outcome.reason in ("git_repository", "git_bypass")
    assert outcome.forwarded is None


@pytest.mark.parametrize(
    ("method", "target", "reason"),
    [
        ("GET", "/org/app.git/info/refs?service=git-receive-pack", "allowed"),
        ("GET", "/org/other.git/info/refs?service=git-receive-pack", "git_repository"),
        ("GET", "/org/other.git/info/refs?service=git-upload-pack", "allowed"),
        ("POST", "/org/other.git/git-upload-pack", "allowed"),
        ("GET", "/git/git/raw/Documentation/git-receive-pack.txt", "allowed"),
        ("PUT", "/org/app.git/gitlab-lfs/objects/" + "a" * 64 + "/12", "allowed"),
        ("PUT", "/uploads/report.pdf", "allowed"),
        ("PUT", "/org/app.git/refs/heads/main", "git_bypass"),
        ("PUT", "/org/app.git/refs/heads/x.git/info/lfs/objects/" + "a" * 64, "git_bypass"),
        ("PUT", "/org/app/config", "git_bypass"),
        ("DELETE", "/org/other/refs/heads/main", "git_bypass"),
        ("MOVE", "/uploads/x", "git_bypass"),
        ("LOCK", "/org/app.git/info/refs", "git_bypass"),
    ],
)
def test_fetches_pass_and_the_dumb_protocol_cannot_write(method, target, reason):
    assert ROUTE.send(method=method, target=target, headers={}).reason == reason
