"""`python -m benchmarks [PART…]` measures, writes results.json, and fails if a ratio misses its target.

ROUNDS in the environment replaces each row's own number of rounds, for a quick look.
"""

import json
import operator
import os
import platform
import signal
import sys
from dataclasses import asdict
from pathlib import Path

from . import density, documents, installs, model, playbook, run, traffic, workspace
from .measure import Report

PARTS = {
    "documents": documents,
    "traffic": traffic,
    "model": model,
    "installs": installs,
    "playbook": playbook,
    "workspace": workspace,
    "run": run,
    "density": density,
}
_COMPARE = {"≥": operator.ge, "≤": operator.le}
TARGETS = {
    "tunnel_rps": ("≥", 0.9),
    "tunnel_bulk": ("≥", 0.9),
    "tunnel_connect": ("≥", 0.9),
    "broker_vs_squid": ("≥", 0.8),
    "broker_vs_mitmproxy": ("≥", 10),
    "dns_latency": ("≤", 2),
    "memory": ("≤", 0.6),
    "model_turn": ("≤", 1),
    "npm_install": ("≤", 1.2),
    "pip_install": ("≤", 1.2),
    "git_clone": ("≤", 1.2),
    "converge": ("≤", 3),
    "converge_20": ("≤", 1.3),
    "create": ("≤", 1.5),
    "run_new": ("≤", 12),
    "run_again": ("≤", 6),
    "workspace_copy": ("≤", 2),
    "verify_10x_rules": ("≤", 15),
    "decide_100x_hosts": ("≤", 1.5),
    "plan_10x_paths": ("≤", 15),
}


def main(parts: list[str]) -> int:
    if unknown := set(parts) - PARTS.keys():
        sys.exit(f"no such part: {', '.join(sorted(unknown))}; choose from {', '.join(PARTS)}")
    for ending in (signal.SIGHUP, signal.SIGTERM):  # so that the world gets its cores back
        signal.signal(ending, signal.default_int_handler)
    machine = f"{os.cpu_count()} cores, {platform.platform()}"
    report = Report(versions={"machine": machine}, rounds=int(os.environ.get("ROUNDS", "0")))
    for part in parts or PARTS:
        PARTS[part].measure(report)
        Path(__file__).with_name("results.json").write_text(json.dumps(asdict(report), indent=2) + "\n")
    print()
    missed = False
    for key, ratio in report.ratios.items():
        verdict = ""
        if key in TARGETS:
            sign, target = TARGETS[key]
            met = _COMPARE[sign](ratio, target)
            verdict, missed = f"{sign} {target}{'' if met else '  MISSED'}", missed or not met
        print(f"{key:28} {ratio:7.2f}  {verdict}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
