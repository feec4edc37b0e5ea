import json
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from airlock.cli import _access, logs, status
from airlock.cli.usage import usage
from airlock.host.journal import Journal, chain
from airlock.host.layout import SandboxPaths
from airlock.library.backend import Failure
from airlock.protocol.events import Event, Kind, Verdict

TODAY = datetime.now(UTC).date()


def day(ago):
    return (TODAY - timedelta(days=ago)).isoformat()


def run(*arguments, uid=None):
    return CliRunner().invoke(usage, arguments, obj=uid, catch_exceptions=False)


@pytest.fixture
def spend(site, monkeypatch):
    def spend(name, ago=0, **fields):
        paths = SandboxPaths(name)
        paths.state.mkdir(parents=True, exist_ok=True)
        paths.record.touch()
        with monkeypatch.context() as patch:
            patch.setattr(chain, "now", lambda: f"{day(ago)}T00:00:00.000Z")
            Journal.of(paths).append("guard", Event(Kind.TRANSFER, Verdict.ALLOW, **fields))

    spend("box", 30, tokens=5, model="old")
    spend("box", 1, tokens=700)
    spend("box", tokens=12_300, tokens_in=300, tokens_cached=11_000, tokens_out=1000, model="large")
    spend("box", tokens=2000, tokens_in=500, model="large")
    spend("other", 1, tokens=40, tokens_in=30, tokens_out=10, model="small")
    return spend


def test_each_day_and_model_is_a_row_whose_columns_add_up(spend):
    assert run().stdout.splitlines() == [
        "DAY         NAME   MODEL             INPUT  CACHED  OUTPUT  UNREPORTED   TOTAL",
        f"{day(1)}  box    (unknown)             0       0       0         700     700",
        f"{day(1)}  other  small                30       0      10           0      40",
        f"{day(0)}  box    large               800  11,000   1,000       1,500  14,300",
        f"Total              since {day(7)}    830  11,000   1,010       2,200  15,040",
    ]


@pytest.mark.parametrize(("since", "tokens"), [("1s", 14_300), ("1d", 15_000), ("30d", 15_005), ("999999d", 15_005)])
def test_since_counts_whole_days(spend, since, tokens):
    found = json.loads(run("box", "--since", since, "--json").stdout)
    assert found["total"]["total"] == sum(each["tokens"]["total"] for each in found["days"]) == tokens
    assert ({each["name"] for each in found["days"]}, found["problems"]) == ({"box"}, {})


def test_nothing_spent_is_said_in_words(site):
    assert run().stdout == f"No tokens were spent since {day(7)} (UTC).\n"
    assert json.loads(run("--json").stdout)["total"]["total"] == 0


def test_an_owner_sees_only_their_own(spend, monkeypatch):
    monkeypatch.setattr(_access, "_may_use", lambda paths: paths.name == "other")
    assert [each["name"] for each in json.loads(run("--json", uid=1000).stdout)["days"]] == ["other"]
    with pytest.raises(Failure, match="you have no sandbox 'box'"):
        run("box", uid=1000)


@pytest.mark.parametrize("anchor", ["", '{"version": 99}'])
def test_one_damaged_journal_is_named_and_hides_no_other(spend, site, anchor):
    site.segments[0].write_bytes(b"")
    site.anchor.write_text(anchor)
    everything, alone = run(), run("box")
    assert (everything.exit_code, alone.exit_code, run("other").exit_code) == (0, 1, 0)
    assert "small" in everything.stdout and "at least" in everything.stdout
    assert "the figures of box may be too low" in everything.stderr
    assert "No tokens were spent" not in alone.stdout
    assert list(json.loads(run("--json").stdout)["problems"]) == ["box"]
    assert status._tokens(SandboxPaths("box")).startswith("at least 0 today")


def test_a_models_name_cannot_drive_the_terminal_or_forge_a_row(spend):
    spend("box", tokens=1, model="\x1b[2J\r\nTotal\u202e")
    lines = run().stdout.splitlines()
    assert (len(lines), all(map(str.isprintable, lines))) == (6, True)


def test_status_and_logs_show_tokens(spend):
    assert status._tokens(SandboxPaths("box")).startswith(f"14,300 today (UTC), 15,000 since {day(7)}")
    query = "starts_with(model, 'l') && tokens_cached > `0` && listed_as == ''"
    (line,) = CliRunner().invoke(logs.logs, ["box", "--query", query], catch_exceptions=False).stdout.splitlines()
    assert line.endswith("(model large, 12,300 tokens, 300 input, 11,000 cached, 1,000 output)")
