"""Answer one question: systemd connects standard input and output to the watchdog."""

import json
import sys

from airlock.protocol import to_line
from airlock.watcher.ask import ask
from airlock.watcher.channel import Question

if question := sys.stdin.buffer.readline():
    sys.stdout.buffer.write(to_line(ask(Question(**json.loads(question)))))
