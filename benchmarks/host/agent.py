"""agent.py HOST KEY TASK [ARGUMENT]: a coding agent deep in a conversation, on one kept-alive connection.

Each request has 400 KB of instructions, tools, calls and their results. All its text is cut anew from Python's own
library, so no two requests share even a beginning.
"""

import http.client
import json
import random
import statistics
import sys
import sysconfig
import time
from pathlib import Path

SIZE = 400_000
TEXT = "".join(path.read_text("utf-8") for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")))
CACHED = {"cache_control": {"type": "ephemeral"}}
host, key, task, *arguments = sys.argv[1:]
connection = http.client.HTTPSConnection(host, timeout=60)


def turns(count: str) -> float:
    """Median milliseconds from a request's first byte to its answer's first token."""
    connection.connect()
    times = []
    for _ in range(int(count)):
        body = encoded(request())
        start = time.perf_counter()
        answer = send(body)
        assert answer.status == 200, answer.read()
        token = next(line for line in answer if b"text_delta" in line)
        times.append(time.perf_counter() - start)
        assert int(json.loads(token.removeprefix(b"data:"))["delta"]["text"]) == len(body) >= SIZE
        assert b"message_stop" in answer.read() and not answer.will_close
    return statistics.median(times) * 1e3


def searching() -> int:
    """The status for such a request whose very last tool has the provider search the web."""
    document = request()
    document["tools"].append({"type": "web_search_20250305", "name": "web_search"})
    return send(encoded(document)).status


def send(body: bytes) -> http.client.HTTPResponse:
    headers = {"x-api-key": key, "anthropic-version": "2023-06-01", "content-type": "application/json"}
    connection.request("POST", "/v1/messages", body, headers)
    return connection.getresponse()


def request() -> dict:
    document = {
        "model": "lab-model",
        "max_tokens": 32_000,
        "stream": True,
        "system": [{"type": "text", "text": text(15_000), **CACHED}],
        "messages": [{"role": "user", "content": text(500)}],
        "tools": [tool(number) for number in range(20)],
    }
    size = len(encoded(document))
    while size < SIZE:
        document["messages"] += (pair := step())
        size += len(encoded(pair)) - 1
    return document


def tool(number: int) -> dict:
    fields = {f"field{each}": {"type": "string", "description": text(100)} for each in range(5)}
    schema = {"type": "object", "properties": fields, "required": ["field0"], "additionalProperties": False}
    return {"name": f"Tool{number}", "description": text(1500), "input_schema": schema}


def step() -> list[dict]:
    """A call, and its result of 2,000 characters on average."""
    name = f"toolu_{random.randbytes(12).hex()}"
    call = {"type": "tool_use", "id": name, "name": f"Tool{random.randrange(20)}", "input": {"field0": text(200)}}
    result = {"type": "tool_result", "tool_use_id": name, "content": text(random.randrange(1, 4000))}
    return [
        {"role": "assistant", "content": [{"type": "text", "text": text(200)}, call]},
        {"role": "user", "content": [result]},
    ]


def text(length: int) -> str:
    start = random.randrange(len(TEXT) - length)
    return TEXT[start : start + length]


def encoded(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


print({"turns": turns, "searching": searching}[task](*arguments))
