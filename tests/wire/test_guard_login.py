"""A login's refresh token works once, so no turn of events may spend one and lose the next."""

import contextlib
import fcntl
import json
import os
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from airlock import login_file
from airlock.protocol import control
from airlock.protocol.login import CONFIRMED, Login, pending, placeholder
from tests.wire.models import reason_of
from tests.wire.world import DEADLINE, OTHER_ORIGIN, eventually

HOST, PATH = "platform.claude.com", "/v1/oauth/token"
JSON = {"content-type": "application/json"}
REFRESH = json.dumps({"grant_type": "refresh_token", "refresh_token": placeholder("refresh_token")})
CODE = json.dumps({"grant_type": "authorization_code", "code": "c"})


class Provider:
    """A token that is shown twice ends the login."""

    def __init__(self, world):
        self.round, self.ended, self.may_answer = 0, False, threading.Event()
        self.may_answer.set()
        self.site, api = world.site(HOST), world.site("api.anthropic.com", OTHER_ORIGIN)
        self.site.routes[PATH], api.routes["/v1/messages"] = self._grant, self._model

    @property
    def tokens(self):
        return {name: f"real-{name}-{self.round:08}" for name in ("access_token", "refresh_token")}

    def _grant(self, seen):
        asked = json.loads(seen.body)
        self.ended |= "code" not in asked and asked["refresh_token"] != self.tokens["refresh_token"]
        if self.ended:
            return seen.reply(b"{}", 400)
        self.round += 1
        self.may_answer.wait(DEADLINE)
        return seen.reply(json.dumps(self.tokens).encode(), headers=JSON)

    def _model(self, seen):
        seen.reply(b"{}", 200 if seen.headers["authorization"] == f"Bearer {self.tokens['access_token']}" else 401)


def configure(guard):
    guard.configure(agent="claude", agent_auth="login")


def grant(guard, body=REFRESH):
    return guard.fetch(f"https://{HOST}{PATH}", "POST", body, JSON)


def model(guard):
    headers = JSON | {"authorization": f"Bearer {placeholder('access_token')}"}
    return guard.fetch("https://api.anthropic.com/v1/messages", "POST", '{"model": "m"}', headers)


@pytest.fixture
def folder(guard):
    (path := guard.folder / "login").mkdir()
    yield path
    shutil.rmtree(path)


@pytest.fixture
def provider(guard, world, folder):
    provider = Provider(world)
    login_file.write(folder / CONFIRMED, Login(provider.tokens))
    configure(guard)
    yield provider
    assert not provider.ended


def test_refreshes_take_turns_and_outlast_a_killed_guard(guard, provider, folder):
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: grant(guard), range(6)))
    guard.start()
    configure(guard)
    assert {(answer.status, b"real-" in answer.body) for answer in answers} == {(200, False)}
    assert (provider.round, login_file.read(folder / CONFIRMED).tokens) == (6, provider.tokens)
    assert model(guard).status == grant(guard).status == 200


def test_a_refresh_waits_for_another_guards_and_uses_its_token(guard, provider, folder):
    with ThreadPoolExecutor() as pool:
        with contextlib.ExitStack() as stack:
            stack.callback(os.close, held := os.open(folder, os.O_RDONLY))
            fcntl.flock(held, fcntl.LOCK_EX)
            answer = pool.submit(grant, guard)
            eventually(lambda: guard.usage.flows)
            provider.round += 1
            login_file.write(folder / CONFIRMED, Login(provider.tokens))
            assert model(guard).status == 200 and not provider.site.seen
        assert answer.result().status == 200


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
@pytest.mark.parametrize("blow", ["the client is killed", "the lease is cut", "Guard is stopped"])
def test_a_refresh_that_has_left_is_heard_out(guard, provider, folder, blow, version):
    provider.may_answer.clear()
    command = ["curl", "-s", version, "--cacert", guard.bundle, "--json", REFRESH, f"https://{HOST}{PATH}"]
    with subprocess.Popen(command, env={"PATH": os.environ["PATH"]}) as client:
        eventually(lambda: provider.round)
        if blow == "the lease is cut":
            guard.command(control.Cut())
        elif blow == "Guard is stopped":
            guard.beating = False
            guard.process.terminate()
        client.kill()
    time.sleep(0.2)  # for Guard to do the wrong thing, if it will
    provider.may_answer.set()
    eventually(lambda: login_file.read(folder / CONFIRMED).tokens == provider.tokens)
    guard.start()
    configure(guard)
    assert grant(guard).status == model(guard).status == 200


def test_no_token_is_spent_when_the_next_could_not_be_stored(guard, provider, folder):
    (folder / ".draft").mkdir()
    assert reason_of(grant(guard)) == (500, "internal_error") and not provider.site.seen
    guard.event(reason="internal_error")
    guard.events.clear()
    (folder / ".draft").rmdir()
    assert grant(guard).status == 200


@pytest.mark.parametrize("cut", [False, True])
def test_an_answer_that_cannot_be_stored_is_kept_until_it_can(guard, provider, folder, cut):
    provider.may_answer.clear()
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(grant, guard)
        eventually(lambda: provider.round)
        (folder / ".draft").mkdir()
        provider.may_answer.set()
        if cut:  # as a full disk has it
            guard.command(control.Cut())
        time.sleep(0.2)  # for Guard to do the wrong thing, if it will
        (folder / ".draft").rmdir()
        eventually(lambda: login_file.read(folder / CONFIRMED).tokens == provider.tokens)
        assert cut or answer.result().status == 200
    guard.command(control.Beat())
    assert grant(guard).status == model(guard).status == 200


def test_a_code_is_redeemed_once_by_the_invited_sandbox_and_in_time(guard, provider, folder):
    own = folder / pending(guard.folder.name)
    login_file.write(folder / pending("sibling"), Login(until=time.time() + 60))
    login_file.write(own, Login(until=time.time() - 1))
    assert reason_of(grant(guard, CODE)) == (403, "login_required") and not provider.site.seen
    login_file.write(own, Login(until=time.time() + 60))
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: grant(guard, CODE).status, range(4))) == [200, 403, 403, 403]
    assert login_file.read(own).tokens == provider.tokens != login_file.read(folder / CONFIRMED).tokens
    assert reason_of(model(guard)) == (403, "login_required")
    own.rename(folder / CONFIRMED)
    assert model(guard).status == 200


def test_a_damaged_login_is_none(guard, provider, folder):
    assert model(guard).status == 200
    (folder / CONFIRMED).write_text('{"tokens": 1}')
    assert reason_of(model(guard)) == (403, "login_required")


@pytest.mark.parametrize("token", ["real-\ud800", "real\r\nx-other: 1"], ids=["no text", "two lines"])
def test_a_login_whose_token_no_header_can_carry_is_damaged(guard, provider, folder, token):
    login_file.write(folder / CONFIRMED, Login(provider.tokens | {"access_token": token}))
    assert reason_of(model(guard)) == (403, "login_required")
