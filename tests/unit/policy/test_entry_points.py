import json
import re
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from airlock.cli import airlock
from airlock.cli.explain import parse_question
from tests.unit.policy import reference
from tests.unit.policy.helpers import revision

ROOT = Path(__file__).parents[3]
EXAMPLES = ROOT / "examples/policies"


def verify(*arguments):
    return CliRunner().invoke(airlock, ["verify", *map(str, arguments)])


@pytest.mark.parametrize("text", [reference.POLICY, reference.L7])
def test_the_formats_own_examples_are_accepted_as_printed(text, tmp_path):
    (tmp_path / "policy.yml").write_text(text)
    result = verify(tmp_path / "policy.yml")
    assert (result.exit_code, result.output[:3]) == (0, "ok:")


def test_a_policy_has_one_hash_inline_by_path_and_as_windows_saves_it(tmp_path):
    (tmp_path / "policy.yml").write_bytes(("\ufeff---\n# mine\n" + reference.POLICY).replace("\n", "\r\n").encode())
    (tmp_path / "guard.yml").write_text("guard:\n  policy: policy.yml\n")
    hashes = {json.loads(verify("--json", tmp_path / name).output)["hash"] for name in ("policy.yml", "guard.yml")}
    assert hashes == {revision({"policy": yaml.safe_load(reference.POLICY)}).hash}


def test_a_contradiction_is_shown_with_its_line_and_counterexample(tmp_path):
    (tmp_path / "policy.yml").write_text(reference.POLICY)
    (tmp_path / "boundary.yml").write_text("blocked_hosts: ['*.model.example']\nlimits: {requests_per_minute: 30}\n")
    arguments = (tmp_path / "policy.yml", "--boundary", tmp_path / "boundary.yml")
    result = verify(*arguments)
    assert result.exit_code == 1
    assert f"{tmp_path}/policy.yml:7: allowed_and_blocked" in result.output
    assert "counterexample: connect to api.model.example:443" in result.output
    kinds = [found["kind"] for found in json.loads(verify("--json", *arguments).output)["contradictions"]]
    assert kinds == ["allowed_and_blocked", "limit_above_boundary"]


def test_mistakes_in_both_files_come_in_one_run(tmp_path):
    (tmp_path / "policy.yml").write_text("version: 1\nnetwork:\n  egres: []\n")
    result = verify(tmp_path / "policy.yml", "--boundary", tmp_path / "missing.yml")
    assert result.exit_code == 1
    assert "policy.yml:3: network.egres: unknown field; did you mean egress?" in result.output
    assert "missing.yml: cannot be read" in result.output


def test_an_empty_file_is_refused(tmp_path):
    (tmp_path / "policy.yml").write_text("# nothing yet\n")
    assert "is empty" in verify(tmp_path / "policy.yml").output


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.yml")), ids=lambda path: path.stem)
def test_each_example_is_in_the_docs_and_verifies(example):
    pages = "".join((ROOT / "docs" / name).read_text() for name in ("policies.md", "boundary.md"))
    assert yaml.safe_load(example.read_text()) in map(
        yaml.safe_load, re.findall(r"```yaml\n(.*?)```", pages, re.DOTALL)
    )
    policy = EXAMPLES / "explicit.yml" if example.stem == "boundary" else example
    assert verify(policy, "--boundary", EXAMPLES / "boundary.yml").exit_code == 0


@pytest.mark.parametrize(
    ("words", "question"),
    [
        ("https://A.example./a%2fb?token=1", "GET https://a.example/a%2fb?token=1"),
        ("post http://a.example:8080", "POST http://a.example:8080/"),
        ("a.example/café", "GET https://a.example/caf%C3%A9"),
        ("a.example/docs", "GET https://a.example/docs"),
        ("ssh://git@a.example/app.git", "connect to a.example:22"),
        ("[2001:db8::1]:53", "connect to [2001:db8::1]:53"),
        ("a.example", "look up a.example"),
    ],
)
def test_explain_takes_what_people_paste(words, question):
    assert str(parse_question(tuple(words.split()), None)) == question
