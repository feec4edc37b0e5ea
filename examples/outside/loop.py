#!/usr/bin/env python3
"""A small agent loop for `topology: outside`. Run it on the sandbox's host, as its owner or root:

    loop.py SANDBOX "Find the largest file under /usr"

The model is reached through Guard's socket, which adds the key, and its commands run in the guest.
So neither this process nor the guest holds the key, and the guest needs no network.
"""

import argparse
import http.client
import json
import socket
import subprocess
import sys

MAX_TURNS = 20
MAX_OUTPUT = 16_000
COMMAND_SECONDS = 120
BASH = {
    "name": "bash",
    "description": "Run a shell command in the sandbox.",
    "input_schema": {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
}


def ask(sandbox, model, messages):
    broker = http.client.HTTPConnection("broker")
    broker.sock = socket.socket(socket.AF_UNIX)
    with broker.sock:
        broker.sock.connect(f"/run/airlock/{sandbox}/broker.sock")
        request = {"model": model, "max_tokens": 4096, "tools": [BASH], "messages": messages}
        headers = {"content-type": "application/json", "anthropic-version": "2023-06-01"}
        broker.request("POST", "/v1/messages", json.dumps(request), headers)
        reply = broker.getresponse()
        body = reply.read().decode()
    if reply.status != 200:
        sys.exit(f"{reply.status}: {printable(body)}")
    return json.loads(body)["content"]


def run(sandbox, call):
    """The bounds on time and output are kept here, since the guest cannot be trusted with them."""
    command = ["timeout", str(COMMAND_SECONDS), "airlock", "exec", sandbox, "--", "sh", "-c", call["input"]["command"]]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as guest:
        output = guest.stdout.read(MAX_OUTPUT).decode(errors="replace")
    return {"type": "tool_result", "tool_use_id": call["id"], "content": output, "is_error": guest.returncode != 0}


def printable(text):
    return "".join(char if char.isprintable() or char == "\n" else "?" for char in text)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sandbox")
    parser.add_argument("task")
    parser.add_argument("--model", default="claude-sonnet-4-5")
    options = parser.parse_args()

    messages = [{"role": "user", "content": options.task}]
    for _ in range(MAX_TURNS):
        content = ask(options.sandbox, options.model, messages)
        print(*(printable(block["text"]) + "\n" for block in content if block["type"] == "text"), sep="", end="")
        results = [run(options.sandbox, block) for block in content if block["type"] == "tool_use"]
        if not results:
            return
        messages += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]
    sys.exit(f"not finished after {MAX_TURNS} turns")


if __name__ == "__main__":
    main()
