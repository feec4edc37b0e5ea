"""Generated `guard:` blocks that pass the verifier. Few names, so that rules overlap."""

from hypothesis import strategies as st

from tests.unit.policy.helpers import INTERCEPT

HOSTS = ("a.example", "api.a.example", "*.a.example", "*.deep.a.example", "b.example", "8.8.8.8", "2606:4700::1111")
PORTS = (80, 443, 8443)
METHODS = ("GET", "HEAD", "POST", "DELETE")
PATHS = ("/v1", "/v1/chat", "/repos/*/readme", "/repos/a*", "/@scope/name")
MODEL = {"host": "model.example", "credential": "main"}


def _some(values):
    return st.lists(st.sampled_from(values), min_size=1, max_size=2, unique=True)


rules = st.fixed_dictionaries(
    {"host": st.sampled_from(HOSTS)},
    optional={"port": st.sampled_from(PORTS), "allowed_methods": _some(METHODS), "allowed_paths": _some(PATHS)},
)
limits = st.fixed_dictionaries(
    {}, optional={"requests_per_minute": st.integers(1, 5000), "bytes_in": st.integers(1, 2**40)}
)


@st.composite
def guards(draw):
    policy = {"version": 1, "network": {"egress": draw(st.lists(rules, max_size=5))}, "limits": draw(limits)}
    if draw(st.booleans()):
        policy["network"]["egress"].append({"host": MODEL["host"], "port": 443})
        policy["model"] = MODEL | {"allowed_methods": draw(_some(METHODS))}
        policy["credentials"] = [{"name": "main", "from_env": "KEY"}]
    return {"policy": policy, "l7": INTERCEPT, "watchdog_timeout_ms": draw(st.integers(1000, 60_000))}
