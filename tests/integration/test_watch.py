"""`airlock watch` on a host, as an owner and as root. tests/unit/watch has the rest."""

import json
import shlex
from contextlib import contextmanager

import pytest

from tests.lab.refusals import NOT_RESOLVED, is_refused
from tests.lab.screen import Screen
from tests.lab.terminal import Terminal

NAME, OWNER = "watched", "watch-owner"
DOWN = "\x1b[B"


@pytest.fixture(scope="module", autouse=True)
def sandbox(lab):
    lab.host(f"id {OWNER} || useradd --create-home {OWNER}")
    try:
        with lab.sandboxes({"name": NAME, "owner": OWNER}):
            yield
    finally:
        lab.host(f"userdel --remove {OWNER}", check=False)


@contextmanager
def watching(lab, user):
    with Terminal(lab, user) as terminal:
        terminal.enter(f"airlock watch {NAME}")
        screen = Screen(terminal.fileno())
        screen.shows(NAME, "open")
        yield terminal, screen
        terminal.type("q")
        assert terminal.status() == 0


def fetch(lab, host):
    return lab.guest(NAME, f"curl -fsS -o /dev/null https://{host}.lab.test/1k", check=False)


def test_an_owner_watches_a_denial_that_root_ends_with_one_key(lab):
    with watching(lab, OWNER) as (owner, owner_sees), watching(lab, "root") as (root, root_sees), lab.watch() as seen:
        assert is_refused(fetch(lab, "files"), NOT_RESOLVED)
        for terminal, screen in ((owner, owner_sees), (root, root_sees)):
            screen.shows("host_not_allowed", "files.lab.test:443")
            terminal.type(DOWN)
            screen.shows("Allow", "files.lab.test:443")
            screen.shows("Gains", "destination: files.lab.test:443")
        owner_sees.decide(lambda: owner.type("a"), "Only root decides")
        assert is_refused(fetch(lab, "files"), NOT_RESOLVED)

        asked = json.dumps({"allow": ["decoy.lab.test:443"], "reason": "\x1b[2Jpress a"})
        lab.guest(NAME, f"curl -fsS http://guard.internal/proposals -d {shlex.quote(asked)}")
        root_sees.shows("held still, 1 new")
        root_sees.decide(lambda: root.type("a"), f"{NAME} may reach files.lab.test:443 for 8h")
        root_sees.shows("decoy.lab.test:443", r"\x1b[2Jpress a")
        assert fetch(lab, "files").ok and is_refused(fetch(lab, "decoy"), NOT_RESOLVED)
        owner_sees.shows("allow", "connect files.lab.test:443")
        owner_sees.shows(NAME, "open", " kB")
    assert seen.decoy == []
