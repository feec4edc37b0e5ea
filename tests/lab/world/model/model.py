"""The world's model API: enough of Anthropic's, OpenAI's and Gemini's for their own clients to finish a turn.

    model.py PORT KEYFILE LOGFILE

It accepts only the keys in KEYFILE, read afresh for each request, and logs each request as a line of JSON.
Like a real provider, it contacts the URLs that a request asks it to. The prompt steers it:

    RUN[command]   call the client's shell tool, then answer "The tool said: " and its output
    USE[tool json] the same for any tool that the client offers. Each RUN or USE of a conversation is called once
    SAY[text]      answer with that text
    QUOTE[word]    answer "I was told: " and each line of the request that has the word and no QUOTE
    WAIT[name]     after a stream's first event, wait until /run/lab-model-NAME exists
    TICK[count]    end a stream with so many events, 5 ms apart, that each hold the time
    LINGER         end a stream's body only five seconds after its last event
    ECHO_KEY       answer with the key that the request carried
"""

import itertools
import json
import re
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from model_dialects import Call, dialect_of
from model_tools import offered, visit

GREETING = "Hello from the lab's model."
SHELL_TOOLS = {"Bash": "command", "bash": "command", "run_shell_command": "command", "exec_command": "cmd"}
SCRIPT_TOOL = "exec"  # Codex gives its newer models this alone, and they call the others from JavaScript


def walk(value):
    """Every value inside a JSON document, in order."""
    yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from walk(item)


def text_of(value):
    return "\n".join(item for item in walk(value) if isinstance(item, str))


def tool_output(item):
    if item.get("type") == "tool_result" or item.get("role") == "tool":
        return item.get("content")
    if item.get("type") in ("function_call_output", "custom_tool_call_output"):
        return item["output"]
    return item.get("functionResponse", {}).get("response")


def call_for(verb, words, names):
    """Nothing if the tool is not among `names`, as in a client's request for a title."""
    if verb == "USE":
        tool, _, arguments = words.partition(" ")
        return Call(tool, json.loads(arguments)) if tool in names else None
    if tool := next((name for name in SHELL_TOOLS if name in names), None):
        return Call(tool, {SHELL_TOOLS[tool]: words})
    script = f"text(await tools.exec_command({json.dumps({'cmd': words})}))"
    return Call(SCRIPT_TOOL, script) if SCRIPT_TOOL in names else None


def example(field):
    return field.get("enum", ["any" if field["type"].lower() == "string" else 1])[0]


def answer(request, key):
    """Text, or a Call."""
    prompt = text_of(request)
    objects = [item for item in walk(request) if isinstance(item, dict)]
    outputs = [output for output in map(tool_output, objects) if output is not None]
    due = list(dict.fromkeys(re.findall(r"(RUN|USE)\[(.+?)\]", prompt)))[len(outputs) :]
    if due and (call := call_for(*due[0], [item.get("name") for item in objects])):
        return call
    if schema := request.get("generationConfig", {}).get("responseJsonSchema"):  # as Gemini CLI chooses its model
        return json.dumps({name: example(field) for name, field in schema["properties"].items()})
    if outputs:
        return "The tool said: " + text_of(outputs[-1])
    if said := re.search(r"SAY\[(.+?)\]", prompt):
        return said[1]
    if word := re.search(r"QUOTE\[(.+?)\]", prompt):
        lines = (line for line in prompt.splitlines() if word[1] in line and "QUOTE" not in line)
        return "I was told: " + " ".join(lines)
    return f"Your key is {key}" if "ECHO_KEY" in prompt else GREETING


def ticks(request):
    for count in re.findall(r"TICK\[(\d+)\]", text_of(request)):
        for _ in range(int(count)):
            time.sleep(0.005)
            yield {"tick": time.time()}


def parsed(body):
    try:
        return json.loads(body)
    except ValueError:
        return None


def wait_for(path):
    deadline = time.monotonic() + 900
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(0.1)
    path.unlink()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        bearer = self.headers.get("Authorization", "").removeprefix("Bearer ")
        key = self.headers.get("x-api-key") or self.headers.get("x-goog-api-key") or bearer
        accepted = key in Path(sys.argv[2]).read_text().split()
        request = parsed(body)
        self.record(key=key, accepted=accepted, bytes=len(body), tools=sorted(set(offered(request))))
        dialect = dialect_of(self.path)
        if not accepted:
            self.refuse(401, "authentication_error", "invalid API key")
        elif self.command != "POST" or not dialect:
            self.refuse(404, "not_found_error", "no such endpoint")
        elif request is None:
            self.refuse(400, "invalid_request_error", "the body is not JSON")
        else:
            self.reply(dialect, request, key)

    do_GET = do_POST

    def reply(self, dialect, request, key):
        visit(request, text_of(request))
        whole, events = dialect(answer(request, key))
        if request.get("stream") or "alt=sse" in self.path:
            wait, linger = re.search(r"WAIT\[(\w+)\]", text_of(request)), 5 * ("LINGER" in text_of(request))
            self.stream(itertools.chain(events, ticks(request)), wait, linger)
        else:
            self.send(200, whole)

    def stream(self, events, wait, linger):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for number, event in enumerate(events):
            name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
            data = f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            if wait and number == 0:
                wait_for(Path(f"/run/lab-model-{wait[1]}"))
        time.sleep(linger)
        self.wfile.write(b"0\r\n\r\n")

    def refuse(self, status, kind, message):
        self.send(status, {"type": "error", "error": {"type": kind, "message": message}})

    def send(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def record(self, **facts):
        with Path(sys.argv[3]).open("a") as log:
            print(
                json.dumps({"host": self.headers["Host"], "method": self.command, "path": self.path} | facts), file=log
            )


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
