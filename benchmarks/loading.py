"""How loading grows with the number of rules, and how soon a file past a limit is refused.

Run it with `.venv/bin/python benchmarks/loading.py`. Times are this process's CPU time, the best of three.
"""

import tempfile
import time
from pathlib import Path

from ansible_collections.airlock.sandbox.plugins.module_utils._profile.problems import Invalid
from ansible_collections.airlock.sandbox.plugins.plugin_utils.inventory import read_sandboxes

HEAD = "apiVersion: agentctl.dev/v1\nkind: Profile\nmetadata: {name: big}\nspec:\n  network:\n"
COUNTS = (2_500, 5_000, 10_000, 20_000)


def in_profile(count):
    return {
        "p.yml": HEAD + "    allow:\n" + "".join(f"    - {{domain: h{n}.test, ports: [443]}}\n" for n in range(count))
    }


def in_allow_file(count):
    return {"p.yml": HEAD + "    allowFile: a.txt\n", "a.txt": "".join(f"h{n}.test:443\n" for n in range(count))}


def seconds(files, refused=False):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        return min(one_run(Path(folder), refused) for _ in range(3))


def one_run(folder, refused):
    start = time.process_time()
    try:
        read_sandboxes([{"name": "box", "image": "image", "profiles": ["p.yml"]}], [], [], [folder])
    except Invalid:
        if not refused:
            raise
    else:
        assert not refused
    return time.process_time() - start


def main():
    for shape in (in_allow_file, in_profile):
        times = [seconds(shape(count)) for count in COUNTS]
        for count, taken in zip(COUNTS, times, strict=True):
            growth = (taken / count) / (times[0] / COUNTS[0])
            print(
                f"{shape.__name__:14} {count:6,} rules  {taken:6.3f} s  {growth:4.2f}x a rule's cost at {COUNTS[0]:,}"
            )
    bomb = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
    for name, files in {
        "20,001 rules in a profile": in_profile(20_001),
        "200,000 rules in an allow file": in_allow_file(200_000),
        "a profile over 1 MiB": in_profile(100_000),
        "an allow file over 4 MiB": in_allow_file(500_000),
        "an alias bomb": {"p.yml": bomb},
    }.items():
        taken = seconds(files, refused=True)
        print(f"refusing {name:31} {taken:6.3f} s  {taken / times[-1]:5.3f}x the largest profile that loads")


if __name__ == "__main__":
    main()
