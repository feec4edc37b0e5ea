"""A real Guard whose own files are damaged carries nothing, says why, and forgets nothing."""

import contextlib
import http.client
import json
import socket

import pytest

from airlock.protocol import control
from tests.unit.host.stored_files import WAYS, damage
from tests.wire.models import AUTH, HOST, URL, configure_model

PROMPT = json.dumps({"max_tokens": 10}).encode()


@pytest.fixture
def guard(guard_process, world):
    """A new one for each test, with no heartbeat, since these end it."""
    guard_process.beating = False
    guard_process.start(fresh=True)
    return guard_process


@pytest.mark.parametrize("name", ["spent", "names"])
def test_it_only_says_which_file_is_damaged_and_ends_once_that_is_repaired(guard, name):
    whole = (path := guard.folder / name).read_bytes()
    guard.kill()
    damage(path, "empty")
    guard.start()
    for way in WAYS:
        path.write_bytes(whole)
        damage(path, way)
        status = guard.command(control.Beat())
        assert status.error.startswith(f"{path} is damaged (") and not status.digest, way
    path.write_bytes(whole)
    with pytest.raises((ValueError, OSError)):
        guard.command(control.Beat())
    assert guard.process.wait(10) == 0


def test_no_request_leaves_under_a_budget_whose_cells_were_cut_off(guard, world):
    model = world.site(HOST)
    configure_model(guard, {"max_model_requests": 1})
    assert [guard.fetch(URL, "POST", PROMPT, AUTH).status for _ in range(2)] == [200, 403]
    with (guard.folder / "spent").open("r+b") as file:
        file.truncate(20)
    with contextlib.suppress(OSError, http.client.HTTPException):  # Guard may have ended first
        assert guard.fetch(URL, "POST", PROMPT, AUTH).status == 500
    assert len(model.seen) == 1
    with contextlib.suppress(ValueError, OSError):
        assert not guard.command(control.Beat()).digest
    assert guard.process.wait(10) == 1


def test_names_that_lost_whole_lines_do_not_pass_for_whole_with_the_next_guard(guard):
    guard.configure(allow=["a.test", "b.test"])
    assert socket.gethostbyname("a.test") != socket.gethostbyname("b.test")
    (path := guard.folder / "names").write_bytes(path.read_bytes().removesuffix(b"b.test\n"))
    assert not guard.command(control.Beat()).digest
    guard.process.wait(10)
    guard.start()
    assert guard.command(control.Beat()).error.startswith(f"{path} is damaged")
