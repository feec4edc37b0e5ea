"""Cold installs and a large clone in the shipped template's `dev` sandbox, beside the same in a twin with no Guard.

The twin is a copy of the guest, with its files, settings and resource limits, on one of Incus's own bridges.
"""

import shlex
from dataclasses import dataclass
from functools import partial

import yaml

from tests.lab.driver import Lab, eventually
from tests.lab.labctl.layout import CHECKOUT
from tests.lab.labctl.steps import read_list
from tests.lab.temporary import installed_host

from .measure import ON_HOST, Report, journal

_ROUNDS = 7
_FILES = 40_000
_PACKAGES = ON_HOST.with_name("packages")
_REPOSITORY = f"octo/files-{_FILES}.git"
_INCUS = "incus --project airlock"
_GUARDED, _TWIN = "dev", "twin"
_MAKE_TWIN = f"""
set -e
incus network create plain ipv4.address=198.51.100.1/24 ipv4.nat=true ipv6.address=none
{_INCUS} copy {_GUARDED} {_TWIN}
{_INCUS} config device remove {_TWIN} eth0
{_INCUS} config device add {_TWIN} eth0 nic nictype=bridged parent=plain name=eth0
{_INCUS} start {_TWIN}
"""
_MAKE_REPOSITORY = f"""
set -e
[ ! -d /srv/git/{_REPOSITORY} ] || exit 0
work=$(mktemp -d)
python3 - $work {_FILES}
git -C $work config core.bare true
git -C $work/.git repack -adbq
chown -R git: $work/.git
mv $work/.git /srv/git/{_REPOSITORY}
rm -r $work
"""
_COLD = "set -e; rm -rf ~/.npm ~/.cache ~/project; mkdir ~/project; cd ~/project"


@dataclass(frozen=True)
class Work:
    key: str
    host: str
    timed: str
    proof: str  # fails unless the work is done
    before: str = ":"


_WORK = (
    Work(
        "npm_install",
        "npm.lab.test",
        f"npm install --no-audit --no-update-notifier {shlex.join(read_list(_PACKAGES / 'npm.list'))}",
        "echo '# Hello' > index.md; node_modules/.bin/eleventy; grep '<h1>Hello' _site/index.html",
        before="echo {} > package.json",
    ),
    Work(
        "pip_install",
        "pip.lab.test",
        "venv/bin/pip install mitmproxy",
        "venv/bin/mitmdump --version",
        before="python3 -m venv venv",
    ),
    Work(
        "git_clone",
        "github.com",
        f"git clone https://github.com/{_REPOSITORY} .",
        f"test $(find . -name '*.py' | wc -l) = {_FILES}",
    ),
)


def measure(report: Report) -> None:
    with installed_host("host8") as lab:
        _prepare(lab)
        for work in _WORK:
            _compare(lab, report, work)


def _prepare(lab: Lab) -> None:
    lab.command("up", "--all")
    lab.command("fill", "apt", _PACKAGES / "apt.list")
    lab.command("fill", "npm", _PACKAGES / "npm.list")
    lab.command("fill", "pip", ON_HOST / "pip.list")
    lab.world(_MAKE_REPOSITORY, stdin=(ON_HOST / "repository.py").read_text())
    shipped = yaml.safe_load((CHECKOUT / "inventory/group_vars/sandbox_hosts.yml").read_text())
    sandbox = {"name": _GUARDED, "image": lab.image, "profiles": ["dev"], "guard": shipped["base_guard"]}
    lab.play({"sandbox_instances": [sandbox]})
    lab.host(_MAKE_TWIN)

    def status_of_a_write(name: str) -> str:
        return _in_guest(lab, name, "curl -s -o /dev/null -w '%{http_code}' -d x https://api.github.com/gists || :")

    eventually(lambda: status_of_a_write(_TWIN) == "200")
    assert status_of_a_write(_GUARDED) == "403"


def _compare(lab: Lab, report: Report, work: Work) -> None:
    served: dict[str, list[str]] = {_GUARDED: [], _TWIN: []}
    ours = (lab.address, work.host)

    def seconds(name: str) -> float:
        timed = f"TIMEFORMAT=%R; {{ time {work.timed} >&3 2>&3; }} 3>&2 2>&1"
        with lab.log("nginx") as requests:
            taken = _in_guest(lab, name, f"{_COLD}; {work.before}; sync; {timed}; {{ {work.proof}; }} >&2")
        served[name] += [path for client, _, host, _, path, *_ in map(str.split, requests) if (client, host) == ours]
        return float(taken)

    def inspected() -> int:
        requests = (record for record in journal(lab, _GUARDED) if record.get("kind") == "request")
        return sum(record.get("count", 1) for record in requests if record["host"] == work.host)

    before = inspected()
    jobs = {f"{work.key}, {name}, s": partial(seconds, name) for name in (_GUARDED, _TWIN)}
    report.compare(work.key, *report.take_turns(jobs, _ROUNDS))

    # Both fetched the same. Guard read the sandbox's requests, and not the twin's.
    guarded, twin = served.values()
    assert guarded and set(guarded) == set(twin), set(guarded) ^ set(twin)
    eventually(lambda: len(guarded) <= inspected() - before < len(guarded) + len(twin))


def _in_guest(lab: Lab, name: str, script: str) -> str:
    """Both are entered alike. A login shell has the sandbox's environment."""
    as_agent = "--user=1000 --group=1000 --env=HOME=/home/agent"
    return lab.host(f"{_INCUS} exec {name} {as_agent} -- bash -lc {shlex.quote(script)}").stdout
