"""A run that is killed at any step is repaired by the next, and the instance is never up unguarded."""

import json

from ansible_collections.airlock.sandbox.plugins.module_utils._profile.codec import encode
from ansible_collections.airlock.sandbox.plugins.plugin_utils.deployment import check
from tests.lab.refusals import denial_page, is_refused

SANDBOX = {
    "name": "killed",
    "image": "lab/debian",
    "workspace": "/srv/killed/copied",
    "overrides": {
        "network": {"allow": ["files.lab.test:443"]},
        "mounts": [{"hostPath": "/srv/killed/live", "guestPath": "/live", "writable": True}],
    },
}

# Does what the two modules do, and dies by SIGKILL on the point of the first step at which it has not died before.
# A step is a command that it runs or a file that it replaces, told apart by where in the code that happens.
MORTAL = """
import json, os, signal, sys, traceback
from pathlib import Path
from airlock.host.apply import converge, declare
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.codec import decode

deployment, survived = json.loads(Path(sys.argv[1]).read_text()), Path("/run/killed-at")
survived.touch()
CALLERS = ("instance", "lifecycle", "provision", "declare", "private_copy")
main = os.getpid()
steps = set(survived.read_text().splitlines())

def hook(event, arguments):
    if event in ("subprocess.Popen", "os.rename"):
        ours = [frame for frame in traceback.extract_stack() if Path(frame.filename).stem in CALLERS]
        step = ours and f"{ours[-1].name}:{ours[-1].lineno}"
        if step and step not in steps:
            survived.write_text("\\n".join([*steps, step]))
            for process in (main, os.getpid()):  # the owner's part of a transfer runs in a child
                os.kill(process, signal.SIGKILL)

sys.addaudithook(hook)
common = {"user": "root", "check": False}
outcomes = declare.Declaration(decode(declare.Request, {"deployment": deployment, "secrets": {}, **common})).run()
outcomes += converge.converge(decode(converge.Request, {"sandboxes": deployment["sandboxes"], **common}))
sys.exit("".join(outcome.error for outcome in outcomes) or 0)
"""

# After each death: if the instance runs, its only link must end in the airlock, with a Guard behind it.
# One that runs only to have its work read has no Guard. Then the gate must be down, and no host folder attached.
DRIVER = """
cat > /run/deployment.json; deaths=0
until /opt/airlock/venv/bin/python -I /run/mortal.py /run/deployment.json; do
    [ $? = 137 ] && [ $((deaths += 1)) -lt 120 ] || exit 1
    [ "$(incus --project airlock list killed -f csv -c s)" = RUNNING ] || continue
    if [ $1 = absent ] && [ ! -e /run/airlock/killed/watched ]; then
        nsenter --net=/run/netns/airlock-killed ip -brief link show gate | grep -qw DOWN || exit 4
        ! incus --project airlock config device list killed | grep -q mount || exit 5
    else
        nsenter --net=/run/netns/airlock-killed nft list set inet airlock lease >/dev/null || exit 2
        systemctl is-active -q airlock-guard@killed || exit 3
    fi
done
echo $deaths
"""


def deaths_on_the_way_to(lab, sandbox):
    boundary = {"public_cidrs": ["203.0.113.0/24"]}
    deployment = check({"sandboxes": [sandbox], "boundary": boundary}, []).deployment
    return int(
        lab.host(f"set {sandbox.get('state', 'started')}; {DRIVER}", stdin=json.dumps(encode(deployment))).stdout
    )


def test_creation_and_removal_get_there_though_they_are_killed_at_every_step(lab):
    lab.host("rm -rf /run/killed-at /srv/killed; mkdir -p /srv/killed/live; git init --quiet /srv/killed/copied")
    lab.host("cat > /run/mortal.py", stdin=MORTAL)
    try:
        with lab.watch() as seen:
            assert deaths_on_the_way_to(lab, SANDBOX) >= 15
            fetches = "curl -sSf -o /dev/null https://files.lab.test/1k && curl -sS http://203.0.113.66/"
            assert is_refused(lab.guest("killed", fetches), denial_page("host_not_allowed"))
            lab.guest("killed", "echo keep | tee /live/work /workspace/work")
            lab.host("rm /run/killed-at")
            assert deaths_on_the_way_to(lab, {"name": "killed", "state": "absent"}) >= 4
        assert seen.decoy == []
        assert "killed" not in lab.host("airlock list; incus --project airlock list; ip netns; findmnt").stdout
        assert lab.host("cat /srv/killed/live/work && airlock audit killed").stdout.startswith("keep\n")
        fetched = lab.host("airlock fetch killed >&2 && git -C /srv/killed/copied show airlock/killed:work")
        assert fetched.stdout == "keep\n"
    finally:
        lab.host("airlock rm killed; airlock discard killed", check=False)
        lab.host("rm -rf /srv/killed /run/killed-at /run/mortal.py /run/deployment.json")
