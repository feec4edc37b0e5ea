"""Runs one target under atheris: fuzz.py TARGET CORPUS_FOLDER [libFuzzer's options]."""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["airlock", "ansible_collections"]):
    from targets import TARGETS

if __name__ == "__main__":
    check, seeds = TARGETS[sys.argv.pop(1)]
    for number, seed in enumerate(seeds()):
        Path(sys.argv[1], f"seed-{number}").write_bytes(seed)
    sys.unraisablehook = lambda _: None  # The ssl module complains of every server name that is not ASCII.
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
