"""Removing a sandbox refills nothing."""

import shutil
import time
from datetime import UTC, date, datetime, timedelta

import pytest

from airlock.host import layout
from airlock.host.journal import Journal, chain
from airlock.host.layout import SandboxPaths
from airlock.host.operations import inheritance, spending
from airlock.host.owner import Owner
from airlock.host.state.store import Store
from airlock.protocol import guard_state
from airlock.protocol.events import Event, Kind, Verdict
from airlock.protocol.guard_state import Totals
from tests.unit.approvals.helpers import run
from tests.unit.templates.helpers import ALICE, BOB, spend, spent, template, uid


def use_and_remove(host, *options, **amounts):
    name = host.runs("shell", *options)
    spend(name, **amounts)
    host.succeeds("rm", name, uid=uid(ALICE))


def test_each_next_sandbox_starts_from_all_that_the_removed_ones_spent(host):
    host.offer(template(), template("other"))
    use_and_remove(host, tokens=100, bytes_in=7, bytes_out=5, model_requests=1)
    use_and_remove(host, "--name", "fresh", tokens=20, model_requests=2)
    host.while_entered = lambda paths: spend(paths.name, tokens=3)
    host.runs("shell", "--rm")
    host.while_entered = lambda paths: None
    for options in ([], ["--name", "beside"]):
        assert spent(host.runs("shell", *options)) == Totals(7, 5, 3, 123, 123)
    assert spent(host.runs("shell", user=BOB)) == spent(host.runs("other")) == Totals()


def test_the_end_of_a_ttl_refills_nothing_either(host):
    host.offer(template(ttl="1h"))
    spend(host.runs("shell"), tokens=9)
    Store(SandboxPaths("shell-app")).amend(expires=time.time() - 1)
    assert spent(host.runs("shell")).tokens_today == 9


@pytest.mark.parametrize(
    ("later", "left"),
    [
        (date(2031, 5, 20), Totals(7, 0, 0, 100, 100)),
        (date(2031, 5, 21), Totals(tokens_this_month=100)),
        (date(2031, 6, 1), Totals()),
    ],
)
def test_a_days_spending_lapses_with_the_day_and_a_months_with_the_month(host, monkeypatch, later, left):
    host.offer(template())
    monkeypatch.setattr(spending, "today", lambda: date(2031, 5, 20))
    use_and_remove(host, tokens=100, bytes_in=7)
    monkeypatch.setattr(spending, "today", lambda: later)
    assert inheritance.inherited(Owner.named(ALICE), "shell").totals == left


def test_bytes_of_earlier_days_are_not_handed_on(host, monkeypatch):
    host.offer(template())
    paths, yesterday = SandboxPaths(host.runs("shell")), datetime.now(UTC) - timedelta(days=1)
    with monkeypatch.context() as patch:
        patch.setattr(chain, "now", lambda: yesterday.isoformat())
        Journal.of(paths).append(
            "guard", Event(Kind.TRANSFER, Verdict.ALLOW, "allowed", "a.example", 443, bytes_in=900)
        )
    Store(paths).amend(created=yesterday.timestamp())
    use_and_remove(host, bytes_in=1000)
    assert spent(host.runs("shell")).bytes_in == 100


def test_a_removal_that_is_taken_up_again_counts_once(host):
    host.offer(template())
    spend(host.runs("shell"), tokens=50)
    store = Store(SandboxPaths("shell-app"))
    inheritance.bequeath(store)
    inheritance.bequeath(store)
    store.paths.spent.unlink()
    host.succeeds("rm", "shell-app")
    assert spent(host.runs("shell")).tokens_today == 50


def test_what_was_inherited_outlasts_the_loss_of_guards_file_but_not_a_reset(host):
    host.offer(template())
    use_and_remove(host, tokens=70)
    paths = SandboxPaths(host.runs("shell"))
    paths.spent.write_bytes(b"")
    host.offer(template())
    assert spent("shell-app").tokens_today == 70
    host.succeeds("reset-spending", "shell-app")
    use_and_remove(host, tokens=5)
    assert spent(host.runs("shell")).tokens_today == 75


def test_a_lost_ledger_lets_its_user_make_nothing_and_says_how_to_go_on(host):
    host.offer(template())
    use_and_remove(host, tokens=70)
    host.runs("shell", "--name", "kept")
    ledger = layout.STATE / f"removed/{uid(ALICE)}.json"
    for path in (ledger, layout.spare(ledger)):
        path.write_text("")
    host.succeeds("rm", "kept", uid=uid(ALICE))
    assert "root can delete it and its .spare" in host.refuses("shell")
    assert host.runs("shell", user=BOB)


def test_guards_file_is_read_as_guard_counts():
    content = guard_state.spent_file(Totals(1, 2, 3, 4, 5), date(2031, 5, 20))
    days = (date(2031, 5, 20), date(2031, 5, 21), date(2031, 6, 1))
    assert [guard_state.spent_totals(content, day) for day in days] == [
        Totals(1, 2, 3, 4, 5),
        Totals(1, 2, 3, 0, 5),
        Totals(1, 2, 3, 0, 0),
    ]


def test_a_removal_that_is_killed_at_its_last_step_refills_nothing(host, monkeypatch):
    def rmtree(path, real=shutil.rmtree, **options):
        if path == SandboxPaths("shell-app").state:
            raise KeyboardInterrupt
        real(path, **options)

    host.offer(template())
    spend(host.runs("shell"), tokens=1000)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", rmtree)
        assert run("rm", "shell-app").exit_code != 0
    use_and_remove(host, tokens=5)
    assert spent(host.runs("shell")).tokens_today == 1005
