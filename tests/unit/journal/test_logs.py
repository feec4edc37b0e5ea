import hashlib
import json
import shutil
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from airlock.cli import logs
from airlock.library.policy import Reason
from airlock.protocol.events import Event, Kind, Verdict
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.process import Failure
from tests.unit.journal.helpers import APPROVAL, SMALL, denial

FORMAT_1 = Path(__file__).with_name("format1")
FETCH = Event(Kind.REQUEST, Verdict.ALLOW, host="files.example.com", port=443, method="GET", path="/1k", status=200)


def run(*arguments, command=logs.logs):
    return CliRunner().invoke(command, ["box", *arguments], catch_exceptions=False)


def numbers(*arguments):
    return [json.loads(line)["seq"] for line in run("--json", *arguments).stdout.splitlines()]


@pytest.fixture
def journal(site):
    journal = site.open(SMALL)
    journal.append("guard", FETCH, denial(count=3, reason=Reason.HOST_NOT_ALLOWED, rule="no rule allows it"))
    journal.append("operator", APPROVAL)
    return journal


def test_each_record_is_one_readable_line(journal):
    assert [line[30:] for line in run().stdout.splitlines()] == [
        "allow     request GET files.example.com:443/1k (status 200)",
        "deny      connect decoy.example.com:443 (host_not_allowed: no rule allows it, 3 times)",
        "operator  approved files.example.com:443 (by root)",
    ]


@pytest.mark.parametrize("form", [(), ("--json",)])
def test_a_guests_text_cannot_drive_the_terminal_or_forge_a_line(journal, form):
    hostile = "\x1b]0;title\x07\x9b2J\r\n     9  allow\u202e\u2028\x7f{0}"
    journal.append("guard", denial(hostile, path=hostile, detail=hostile, rule=hostile, entries=(hostile,)))
    (line,) = run("--after", "3", *form).stdout.splitlines()
    assert line.isprintable()
    assert "title" in line


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--denied"], [2]),
        (["--after", "1"], [2, 3]),
        (["--query", "actor"], [3]),
        (["--after", "3"], []),
        (["--query", "source == 'operator'"], [3]),
        (["--query", "starts_with(host, 'files.')"], [1]),
        (["--query", "count > `1` || contains(entries, 'files.example.com:443')"], [2, 3]),
        (["--query", "port == `443`", "--denied"], [2]),
        (["-n", "2"], [2, 3]),
        (["-n", "0"], []),
        (["-n", "9" * 30], [1, 2, 3]),
        (["-n", "1", "--denied"], [2]),
        (["-n", "5", "--after", "2"], [3]),
        (["-n", "1", "--since", "1h", "--query", "port == `443`"], [2]),
    ],
)
def test_filters_choose_records(journal, arguments, expected):
    assert numbers(*arguments) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--query", "host =="], "not JMESPath"),
        (["--query", ""], "not JMESPath"),
        (["--query", "[?verdict == 'deny']"], "true or false"),
        (["--query", "abs(host)"], "fails on record 1"),
        (["--query", "port > '1'"], "record"),
        (["--after", "4"], "ends at 3"),
    ],
)
def test_a_query_or_cursor_that_cannot_work_is_refused_and_not_taken_for_no_matches(journal, arguments, message):
    with pytest.raises(Failure, match=message):
        run(*arguments)


def test_following_goes_on_across_rotation(site, journal, monkeypatch):
    polls = iter(range(10))

    def meanwhile(_seconds):
        if next(polls, None) is None:
            raise KeyboardInterrupt
        journal.append("guard", *[denial()] * 4)

    monkeypatch.setattr(time, "sleep", meanwhile)
    assert numbers("--follow") == list(range(1, site.audit().seq + 1))
    assert site.audit().complete_from > 1


def test_since_leaves_out_what_is_older(journal, monkeypatch):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 5400)
    assert (numbers("--since", "2h"), numbers("--since", "1h")) == ([1, 2, 3], [])
    assert "not a duration" in run("--since", "yesterday").output


@pytest.mark.parametrize(("lines", "first"), [("0", []), ("1", [2])])
def test_a_count_of_lines_bounds_only_what_comes_before_following(journal, monkeypatch, lines, first):
    polls = iter([[denial(), FETCH, denial(), denial()]])

    def meanwhile(_seconds):
        if not (events := next(polls, None)):
            raise KeyboardInterrupt
        journal.append("guard", *events)

    monkeypatch.setattr(time, "sleep", meanwhile)
    assert numbers("-f", "-n", lines, "--denied", "--since", "1h") == [*first, 4, 6, 7]


def test_a_cursor_at_the_start_of_an_empty_segment_is_good(site, journal):
    journal.append("guard", *[denial()] * 6)
    assert site.segments[-1].read_bytes() == b""
    assert numbers("--after", "9") == []


def test_pages_resume_from_the_last_record_read(journal):
    first = json.loads(run("--page", "1", "--denied").stdout)
    rest = json.loads(run("--page", "1", "--denied", "--after", str(first["cursor"])).stdout)
    assert ([event["seq"] for event in first["events"]], first["cursor"], first["more"]) == ([2], 2, True)
    assert (rest["events"], rest["cursor"], rest["more"]) == ([], 3, False)


def test_an_edited_record_is_not_shown_and_fails_the_audit(site, journal):
    assert run(command=logs.audit).exit_code == 0
    site.rewrite(lambda lines: [line.replace(b"decoy", b"files") for line in lines])
    assert numbers() == [1, 3]
    assert "airlock audit box" in run().stderr
    result = run(command=logs.audit)
    assert (result.exit_code, result.stdout.splitlines()[0]) == (
        1,
        "edited: the line in the place of record 2 fails its hash",
    )
    assert json.loads(run("--json", command=logs.audit).stdout)["findings"][0]["seq"] == 2


def test_a_journal_of_format_1_is_still_read_audited_and_continued(site, tmp_path):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    assert site.reasons()[0] == "approved"
    site.open().append("guard", FETCH)
    assert site.faults() == []
    assert site.audit().complete_from > 1


def test_the_documented_recipe_gives_each_records_hash(journal, site):
    for path in (*site.segments, *FORMAT_1.glob("log/box/*")):
        for line in path.read_bytes().splitlines():
            assert hashlib.sha256(line.rpartition(b',"hash":')[0]).hexdigest() == json.loads(line)["hash"]
