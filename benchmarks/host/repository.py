"""repository.py FOLDER FILES: makes a packed repository of that many text files, the same each time.

The files are cut from Python's own library, 4 KiB on average, 20 to a folder. Each of 50 commits changes 1% of them.
"""

import random
import subprocess
import sys
import sysconfig
from pathlib import Path

folder, count, rng = Path(sys.argv[1]), int(sys.argv[2]), random.Random(1)
text = b"".join(path.read_bytes() for path in sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py")))
files = [folder / f"part{number // 400}/module{number // 20}/file{number}.py" for number in range(count)]


def git(*arguments: str) -> None:
    settings = ("-c", "user.name=Dev", "-c", "user.email=dev@lab.test", "-c", "gc.auto=0")
    subprocess.run(["git", "-C", folder, *settings, *arguments], check=True)


def extend(path: Path, mean: int) -> None:
    start = rng.randrange(len(text))
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(text[start : start + 1 + int(rng.expovariate(1 / mean))])


for path in files:
    extend(path, 4096)
git("init", "--quiet")
for number in range(50):
    for path in rng.sample(files, count // 100):
        extend(path, 200)
    git("add", "--all")
    git("commit", "--quiet", f"--message=Change {number}")
git("gc", "--quiet")
