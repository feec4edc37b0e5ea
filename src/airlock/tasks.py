"""`python -m airlock.tasks VERB`: a task of site.yml, run from the installed release with no module sent.

It reads the module's request and the play's check mode from standard input, and prints the module's result.
"""

import json
import subprocess
import sys
from dataclasses import dataclass
from typing import Any, NoReturn

from airlock.library.batch import run_batch


@dataclass
class _Module:
    """What `run_batch` uses of AnsibleModule."""

    params: dict[str, Any]
    check_mode: bool

    def run_command(self, args: list[str], **options: Any) -> tuple[int, str, str]:
        done = subprocess.run(args, input=options["data"], capture_output=True, encoding="utf-8", errors="replace")
        return done.returncode, done.stdout, done.stderr

    def fail_json(self, msg: str, **result: Any) -> NoReturn:
        print(json.dumps({"failed": True, "msg": msg, **result}))
        sys.exit()


def main(verb: str) -> None:
    task = json.load(sys.stdin)
    if verb == "survey":
        from airlock.host.apply.survey import survey  # not at the top, since each batch would wait for it

        print(json.dumps(survey(json.loads(task["request"]))))
    else:
        print(json.dumps(run_batch(_Module({"request": task["request"]}, task["check_mode"]), verb)))


if __name__ == "__main__":
    main(sys.argv[1])
