import re
import subprocess
from pathlib import Path

from airlock.watchdog.metrics import FAMILIES, Metrics, render
from tests.unit.watchdog.test_metrics import busy

ALERTS = Path(__file__).parents[2] / "examples/prometheus/alerts.yml"


def test_promtool_finds_no_fault_in_the_textfile():
    for sandboxes in ([], [busy(), Metrics("idle")]):
        result = subprocess.run(
            ["promtool", "check", "metrics"], input=render(sandboxes), capture_output=True, text=True
        )
        assert (result.returncode, result.stderr) == (0, "")


def test_the_example_alerts_are_valid_and_name_only_real_metrics():
    subprocess.run(["promtool", "check", "rules", ALERTS], check=True)
    assert set() < set(re.findall(r"airlock_\w+", ALERTS.read_text())) <= set(FAMILIES)
