"""What Guard adds to an agent's turn, from sending a long request to its first token, beside what mitmproxy adds."""

import operator
from functools import partial

from tests.lab.driver import Lab, eventually

from . import peers
from .measure import Report, journal

_HOST = "instant-model.lab.test"
_KEY = "lab-model-key"
_ROUNDS = 11
_TURNS = 40
_TOKENS_AN_ANSWER = 42
_SANDBOX = {
    "secrets": {"MODEL_KEY": _KEY},
    "guard": {
        "model_endpoint": {"host": _HOST, "credential": "model"},
        "credentials": [{"name": "model", "from_env": "MODEL_KEY"}],
        **peers.LIMITS,
    },
}


def measure(report: Report) -> None:
    with peers.beside(_SANDBOX, report) as lab:
        lab.command("add", "instant-model")
        _compare(lab, report)


def _compare(lab: Lab, report: Report) -> None:
    keys = {"guard": lab.guest(peers.SANDBOX, "printenv MODEL_KEY").stdout.strip(), "mitmproxy": _KEY, "direct": _KEY}

    def client(via: str, task: str) -> float:
        return float(peers.run(lab, via, f"python3 agent.py {_HOST} {keys[via]} {task}"))

    jobs = {f"400 KB to the first token, {via}, ms": partial(client, via, f"turns {_TURNS}") for via in keys}
    ours, peer, direct = report.take_turns(jobs, _ROUNDS)
    report.compare("model_turn", map(operator.sub, ours, direct), map(operator.sub, peer, direct))

    # The figure counts only if Guard swapped the key, charged each turn, and reads such a request to its end.
    assert keys["guard"] != _KEY
    spent = len(ours) * _TURNS * _TOKENS_AN_ANSWER
    eventually(lambda: sum(record.get("tokens", 0) for record in journal(lab, peers.SANDBOX)) == spent)
    assert [client(via, "searching") for via in keys] == [403, 200, 200]
    eventually(lambda: any(record.get("reason") == "model_tool" for record in journal(lab, peers.SANDBOX)))
    assert int(lab.host("grep -c 'POST https://.*/v1/messages' /opt/bench/mitmproxy.log").stdout) >= len(peer) * _TURNS
