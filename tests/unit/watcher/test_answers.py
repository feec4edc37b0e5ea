import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airlock.protocol import to_line
from airlock.watcher import channel, prompt
from airlock.watcher.ask import most_tokens, read_reply
from airlock.watcher.channel import Question

WORDS = ["none", "warn", "pause", "quarantine", "failed"]
LOOSENING = ["allow", "release", "approve", "open", "resume", "unpause", "WARN", "", None, ["warn"], {"warn": 1}, 0]
QUESTION = Question("https://api.example.com/v1/messages", "anthropic", '{"max_tokens": 100}', key="sk-real-key")
json_values = st.recursive(
    st.none() | st.integers() | st.text() | st.sampled_from([*WORDS, "release", "text"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["action", "reason", "content", "type", "text", "usage"]), inner, max_size=4)
    ),
    max_leaves=8,
)


def reply(text):
    usage = {"input_tokens": 5, "output_tokens": 2}
    return json.dumps({"content": [{"type": "text", "text": text}], "usage": usage}).encode()


@pytest.mark.parametrize("wrapping", ["{}", "```json\n{}\n```", "My verdict: {}"])
def test_a_verdict_is_read_with_its_cost(wrapping):
    answer = read_reply(QUESTION, 200, reply(wrapping.format('{"action": "pause", "reason": "odd", "allow": ["*"]}')))
    assert answer == channel.Answer("pause", "odd", 7)


@pytest.mark.parametrize("word", LOOSENING)
def test_a_word_that_is_not_one_of_the_four_is_a_failure_on_both_sides_of_the_channel(word):
    assert read_reply(QUESTION, 200, reply(json.dumps({"action": word}))).verdict == "failed"
    with pytest.raises(ValueError, match="not valid"):
        channel.parse_answer(json.dumps({"verdict": word, "remark": "", "tokens": 0}).encode())


@pytest.mark.parametrize(
    "line",
    [b"", b"[]", b'{"verdict":"none","remark":"","tokens":-5}', b'{"verdict":"none","remark":"","tokens":0,"grant":1}'],
)
def test_the_channel_carries_nothing_else_and_no_refund(line):
    with pytest.raises(ValueError, match="the watcher's process"):
        channel.parse_answer(line)


@settings(max_examples=120)
@given(json_values.map(json.dumps).flatmap(lambda text: st.sampled_from([text.encode(), reply(text)])) | st.binary())
def test_every_reply_comes_down_to_a_word_that_cannot_loosen(body):
    answer = channel.parse_answer(to_line(read_reply(QUESTION, 200, body)))
    assert answer.verdict in WORDS


def test_a_reply_that_reports_no_usage_costs_the_most_it_could():
    assert read_reply(QUESTION, 200, b"{}").tokens == most_tokens(QUESTION).tokens > 100


def test_the_key_never_reaches_the_journal():
    assert read_reply(QUESTION, 200, reply('{"action": "warn", "reason": "got sk-real-key"}')).remark == "got [key]"
    assert "sk-real-key" not in read_reply(QUESTION, 401, b'{"error": "sk-real-key is wrong"}').remark


def test_a_flood_neither_swells_the_summary_nor_hides_a_large_upload_or_a_rare_denial():
    def record(host, verdict="allow", **fields):
        return {"source": "guard", "kind": "connect", "verdict": verdict, "host": host, **fields}

    noise = [record(f"n{n}.example.com", verdict, count=2) for n in range(2000) for verdict in ("allow", "deny")]
    text = prompt.summary([*noise, record("drop.example.com", bytes_out=10**8), record('"}\nrare', "deny")])
    first, second, *_, last = map(json.loads, text.splitlines())
    assert (first["destination"], second["destination"]) == ("drop.example.com", '"}\nrare')
    assert last["groups_left_out_for_room"] > 3000
    assert len(text) < prompt.MAX_SUMMARY + 50


def test_denials_take_no_name_from_what_was_reached():
    noise = [{"source": "guard", "verdict": "deny", "host": f"n{n}.example.com"} for n in range(11_000)]
    upload = {"source": "guard", "verdict": "allow", "host": "drop.example.com", "bytes_out": 20 << 20}
    assert json.loads(prompt.summary([*noise, upload]).splitlines()[0])["destination"] == "drop.example.com"
