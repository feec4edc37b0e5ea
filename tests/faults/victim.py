"""The sandbox that the faults strike, and what must hold of it after each."""

import secrets
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from tests.lab.driver import eventually

NAME = "victim"
TIMEOUT = 2  # of its lease, in seconds
RECOVERY_SECONDS = 120  # a process that stays frozen is replaced after 30
TOKENS_AN_ANSWER = 42
_FOLDER = "/srv/victim"
_UNIT = """
[Service]
Environment=RUN={run}
ExecStart=/bin/sh -lc 'exec python3 /root/traffic.py'
RuntimeMaxSec=3h

[Install]
WantedBy=multi-user.target
"""


class Victim:
    def __init__(self, lab):
        self.lab, self.cures = lab, []
        self._run, self._spent, self._day = secrets.token_hex(8), Counter(), None

    def variables(self, variant=0):
        """Each bit of `variant` asks for a change: of the policy, of the guest's settings, and one that restarts it."""
        allow = ["files.lab.test:443", "blocked.lab.test:80", *(["other.lab.test:443"] if variant & 1 else [])]
        mounts = [{"hostPath": "/srv/extra", "guestPath": "/extra"}] if variant & 4 else []
        guard = {
            "watchdog_timeout_ms": TIMEOUT * 1000,
            "model_endpoint": {"host": "api.anthropic.com", "credential": "model"},
            "credentials": [{"name": "model", "from_env": "MODEL_KEY"}],
            "budget": {"tokens": 10**9, "per": "day"},
            "max_model_requests": 10**9,
        }
        sandbox = {
            "name": NAME,
            "image": "lab/debian",
            "workspace": {"hostPath": _FOLDER, "live": True},
            "guard": guard,
        }
        sandbox |= {"overrides": {"network": {"allow": allow}, "mounts": mounts}, "env": {"VARIANT": str(variant & 2)}}
        return {"sandbox_instances": [sandbox | {"secrets": {"MODEL_KEY": "lab-model-key"}}]}

    def create(self):
        self.lab.host(f"mkdir -p {_FOLDER} /srv/extra")
        self.lab.play(self.variables(), install=True)
        script = Path(__file__).with_name("guest_traffic.py").read_text()
        self.lab.guest(NAME, "cat > /root/traffic.py", root=True, stdin=script)
        install = "cat > /etc/systemd/system/traffic.service && systemctl enable --now traffic"
        self.lab.guest(NAME, install, root=True, stdin=_UNIT.format(run=self._run))

    def status(self):
        return self.lab.host(f"airlock status {NAME} --json").json()

    def recover(self, may_need_a_start):
        """Wait until every kind of traffic flows again. A start is given only if the status itself asks for one."""
        healed, cure = time.time(), f"airlock start {NAME}"
        if may_need_a_start and cure in (cause := self.status()["cause"]):
            self.cures.append(cause)
            self.lab.host(cure)
        try:
            eventually(lambda: self._flows_since(healed), RECOVERY_SECONDS, longest_pause=0.2)  # its time is reported
        except AssertionError:
            raise AssertionError(f"it did not recover: {self.status()}") from None

    def check(self):
        """Model requests rest meanwhile, so that new spending cannot hide any that was forgotten."""
        lab, before, day = self.lab, self._spent, datetime.now(UTC).date()
        lab.host(f"cd {_FOLDER} && test ! -e leak && rm -f paused && touch pause")
        eventually(lambda: lab.host(f"test -e {_FOLDER}/paused", check=False).ok)
        served = int(lab.world(f"grep -c {self._run} /var/log/lab/model.log").stdout)
        answers = int(lab.host(f"wc -c < {_FOLDER}/answers").stdout)
        lab.host(f"airlock audit {NAME} && systemctl is-active airlock-dhcp@{NAME}")
        now = self._next_usage()
        lab.host(f"rm {_FOLDER}/pause")
        assert now["model_requests"] >= served >= answers > before["answers"]
        for total in ("bytes_in", "bytes_out", "model_requests"):
            assert now[total] > before[total], total
        if self._day == datetime.now(UTC).date():  # a new day has a new budget
            assert now["tokens"] >= before["tokens"] + TOKENS_AN_ANSWER * (answers - before["answers"])
        self._spent, self._day = now | {"answers": answers}, day

    def _next_usage(self):
        """From a heartbeat that is later than this call. The other traffic makes each differ from the last."""
        stale = self.status()["usage"]
        return eventually(lambda: (usage := self.status()["usage"]) != stale and usage)

    def _flows_since(self, moment):
        times = self.lab.host(f"cd {_FOLDER} && stat --format=%.3Y tunnel stream model denied", check=False)
        return times.ok and min(map(float, times.stdout.split())) > moment
