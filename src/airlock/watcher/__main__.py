"""Answer one question: systemd connects standard input and output to the watchdog."""

from __future__ import annotations

import json
import sys

from airlock.watcher.ask import ask
from airlock.watcher.channel import Question, line

if question := sys.stdin.buffer.readline():
    sys.stdout.buffer.write(line(ask(Question(**json.loads(question)))))
