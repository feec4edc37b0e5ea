"""The one function that decides. Guard, the verifier, `explain`, the plan and `probe` all ask it.

A question passes these in order: canaries, the boundary's names, the union of egress rules, the boundary's addresses,
then each of egress, `model` and `l7` that names the host.
"""

from __future__ import annotations

import functools
import re
from ipaddress import ip_address
from typing import TypeVar

from ..schema import hosts, paths
from ..schema.boundary import HostNetwork
from ..schema.credentials import LOGIN
from ..schema.hosts import HostIndex
from ..schema.l7 import DOWNLOAD_ONLY, Scoped
from ..schema.policy import Egress, Model
from ..schema.revision import Revision
from . import denials
from .addresses import AddressClass, AddressMap, Ranges
from .decision import Decision, RequestRule
from .denials import BOUNDARY
from .downloads import download_kind
from .l7 import beside_git, git_hosts
from .reasons import Reason

SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
_ALWAYS_BLOCKED = ("*.localhost", "metadata.google.internal", "metadata.goog", "instance-data.ec2.internal")
_BAD_NAME = Decision(Reason.BAD_NAME, "that is not a host name or an address")
_SPARE_ROUTES = 4096  # remembered besides one for each rule; a guest can ask for any number

Block = TypeVar("Block", bound=Scoped)


class Decider:
    """Decides for the guest; with `outside`, for the agent loop on the host, which reaches the model alone."""

    def __init__(self, revision: Revision, host_network: HostNetwork, *, outside: bool = False) -> None:
        policy, boundary, l7 = revision.policy, revision.boundary, revision.l7
        no_proxy = boundary.upstream_proxy.no_proxy if boundary.upstream_proxy else ()
        self.revision = revision
        self._outside = outside
        self._addresses = functools.cache(lambda: AddressMap(boundary, host_network))  # a plan seldom needs it
        self._egress = HostIndex((rule.host, rule.port, rule) for rule in policy.egress)
        self._granted = HostIndex((rule.host, rule.port, rule) for rule in revision.granted)
        self._zones = hosts.index_of("*." + zone for zone in policy.allowed_zones)
        self._canaries = hosts.index_of(revision.canaries.hostnames)
        self._blocked = hosts.index_of((*boundary.blocked_hosts, *_ALWAYS_BLOCKED))
        self._ceiling = HostIndex((rule.host, rule.port, rule) for rule in boundary.allowed_hosts)
        self._private = HostIndex((name, None, Ranges({name: cidrs})) for name, cidrs in boundary.private_hosts.items())
        self._direct_names = hosts.index_of(entry for entry in no_proxy if "/" not in entry)
        self._direct_ranges = Ranges({"no_proxy": [entry for entry in no_proxy if "/" in entry]})
        self._bound = HostIndex((host, item.port, item) for item in policy.credentials for host in item.hosts)
        self._named = hosts.index_of(host for host, _, _ in l7.named_hosts())
        self._http = HostIndex((rule.host, None, rule) for rule in l7.http)
        self._git = HostIndex((host, None, rule) for host, rule in git_hosts(revision))
        self._download_only = hosts.index_of(l7.download_only)
        self._scopes = {type(block): hosts.index_of(block.hosts) for block in l7.blocks().values()}
        self._route = functools.lru_cache(maxsize=_SPARE_ROUTES + len(policy.egress))(self._find_route)

    def resolve(self, name: str) -> Decision:
        """May this name be given a synthetic address?"""
        return self._look_up(host) if (host := hosts.canonical_host(name)) else _BAD_NAME

    def connect(self, host: str, port: int) -> Decision:
        return self.dial(host, port, "")

    def dial(self, name: str, port: int, address: str) -> Decision:
        """May this address, which `name` resolved to, be dialled?"""
        if not (host := hosts.canonical_host(name)):
            return _BAD_NAME
        route = self._route(host, port)
        return self._at_address(route, host, port, address) if route.allowed and address else route

    def request(self, name: str, port: int, scheme: str, method: str, target: str) -> Decision:
        """`target` is the path and query, exactly as they will be forwarded."""
        route = self._route(host, port) if (host := hosts.canonical_host(name)) else _BAD_NAME
        return self._for_request(route, host, scheme == "http", method, target) if host and route.allowed else route

    def _look_up(self, name: str) -> Decision:
        policy = self.revision.policy
        if settled := self._settled_by_name(name):
            return settled
        if self.revision.dns_disabled:
            return Decision(Reason.DNS_DISABLED, "network.dns.disabled is true; use the proxy")
        if hosts.is_address(name):
            return Decision(Reason.BAD_NAME, f"{name} is an address, not a name")
        own, granted = self._egress.on_some_port(name), self._granted.on_some_port(name)
        if own and not granted and not (self._zones.find(name) and "A" in policy.record_types):
            return Decision(Reason.OUTSIDE_ZONES, f"network.dns answers no A question about {name}", policy.origin)
        return self._admission(name, name, own, granted)

    def _find_route(self, host: str, port: int) -> Decision:
        if settled := self._settled_by_name(host):
            return settled
        where = hosts.destination(host, port)
        own, granted = self._egress.find(host, port), self._granted.find(host, port)
        decision = self._admission(host, where, own, granted)
        if not decision.allowed:
            return decision
        if self.revision.boundary.allowed_hosts and not self._ceiling.find(host, port):
            return Decision(Reason.OUTSIDE_ALLOWED_HOSTS, f"allowed_hosts does not include {where}", BOUNDARY)
        model, service = self._model_at(host), self.revision.boundary.host_services.get(host)
        if model and port != model.port:
            return Decision(Reason.PORT_NOT_ALLOWED, f"{host} is kept for {model}", model.origin)
        if service and port != service.port:
            return Decision(Reason.PORT_NOT_ALLOWED, f"the host service {host} is on port {service.port}", BOUNDARY)
        if host in self.revision.token_hosts and port != self.revision.only_port(host):
            return Decision(Reason.PORT_NOT_ALLOWED, f"{host} is kept for the agent's login")
        # A grant or an open window adds destinations. Neither lifts the methods and paths of one that is allowed.
        decision = self._carriage(decision, host, port, tuple(own))
        return self._at_address(decision, host, port, host) if hosts.is_address(host) else decision

    def _settled_by_name(self, host: str) -> Decision | None:
        if host == hosts.INTERNAL:
            return Decision(Reason.INTERNAL, f"{host} is Guard itself", inspected=True)
        if canary := self._canaries.find(host):
            return Decision(Reason.CANARY_HOSTNAME, f"{canary[0]} is a canary", self.revision.canaries.origin)
        exempt = _ALWAYS_BLOCKED if host in self.revision.boundary.host_services else ()
        if blocked := [pattern for pattern in self._blocked.find(host) if pattern not in exempt]:
            return Decision(Reason.BLOCKED_HOST, f"the boundary blocks {blocked[0]}", BOUNDARY)
        if self.revision.boundary.allowed_hosts and not self._ceiling.on_some_port(host):
            return Decision(Reason.OUTSIDE_ALLOWED_HOSTS, f"allowed_hosts does not include {host}", BOUNDARY)
        kept_outside = self.revision.topology == "outside" and self._model_at(host) is not None
        if kept_outside and not self._outside:
            return Decision(Reason.MODEL_OUTSIDE, f"topology is outside, so the guest has no route to {host}")
        if self._outside and not kept_outside:
            rule = "the broker's socket serves only the model, under topology outside"
            return Decision(Reason.HOST_NOT_ALLOWED, rule)
        return None

    def _admission(self, host: str, where: str, own: list[Egress], granted: list[Egress]) -> Decision:
        for reason, rules in ((Reason.ALLOWED, own), (Reason.GRANTED, granted)):
            if rules:
                return Decision(reason, f"allow {rules[0]}", rules[0].origin)
        # A name with no dot would be tried under the host's search domains.
        public = ("." in host or ":" in host) and host not in self.revision.boundary.host_services
        if self.revision.opened is not None and public:
            return Decision(Reason.OPENED, "the sandbox is open for a while", "airlock open")
        return denials.no_rule(where, self._egress.on_some_port(host) or self._granted.on_some_port(host))

    def _model_at(self, host: str) -> Model | None:
        model = self.revision.policy.model
        return model if model and model.host == host else None

    def _carriage(self, decision: Decision, host: str, port: int, rules: tuple[Egress, ...]) -> Decision:
        revision, model = self.revision, self._model_at(host)
        credentials = self._bound.find(host, port)
        credentials += [item for item in revision.policy.credentials if model and item.name == model.credential]
        narrowed = rules if all(rule.narrowed for rule in rules) else ()
        layers = (narrowed, (model,) if model else (), self._http.find(host))
        inspected = bool(any(layers) or credentials or self._named.find(host))
        may_decrypt = revision.l7.intercept or any(item.type == LOGIN for item in credentials)
        service = revision.boundary.host_services.get(host)
        direct = self._direct_ranges.find(ip_address(host)) if hosts.is_address(host) else self._direct_names.find(host)
        return decision._replace(
            inspected=inspected,
            decrypt=model.scheme == "https" if model else inspected and may_decrypt,
            model=model is not None,
            credentials=tuple(dict.fromkeys(credentials)),
            service=service,
            proxied=revision.boundary.upstream_proxy is not None and not service and not direct,
            git=tuple(self._git.find(host)),
            download_only=bool(self._download_only.find(host)),
            layers=tuple(tuple(layer) for layer in layers if layer),
        )

    def _at_address(self, decision: Decision, host: str, port: int, address: str) -> Decision:
        if decision.service and address == decision.service.address:
            return decision
        if decision.service or decision.reason is Reason.INTERNAL:
            return Decision(Reason.BLOCKED_ADDRESS, f"{host} is never dialled at {address}", BOUNDARY)
        if self._download_only.find(address) and not decision.download_only:
            return Decision(Reason.DOWNLOAD_ONLY, f"{host} is another name for {address}", DOWNLOAD_ONLY)
        kind, words = self._addresses().classify(ip_address(address))
        if kind is AddressClass.BLOCKED:
            return denials.blocked_address(host, address, words)
        opened = decision.reason is Reason.OPENED
        if kind is AddressClass.PRIVATE and (opened or not self._may_be_private(host, port, address)):
            return denials.private_address(host, address, words)
        return decision

    def _may_be_private(self, host: str, port: int, address: str) -> bool:
        if self.revision.policy.deny_lan is False:
            return True
        if hosts.is_address(host):
            return any(rule.port for rule in self._egress.find(host, port) + self._granted.find(host, port))
        return any(ranges.find(ip_address(address)) for ranges in self._private.find(host))

    def _for_request(self, route: Decision, host: str, plain: bool, method: str, target: str) -> Decision:
        path, l7 = paths.path_of(target), self.revision.l7
        if route.reason is Reason.INTERNAL or not (plain or route.inspected):
            return route
        if denial := self._scheme_denial(route, host, plain):
            return denial
        if route.download_only and not download_kind(method, target):
            return Decision(Reason.DOWNLOAD_ONLY, f"{DOWNLOAD_ONLY} lists {host}", DOWNLOAD_ONLY)
        if route.model and path.endswith("/alpha/search") and "web_search" in self.revision.model_tools:
            path = path.removesuffix("alpha/search") + "responses"  # OpenAI's search goes where its model's calls may
        if route.model and method == "GET" and re.sub(r"=[0-9.]{1,16}\Z", "=", target) in self.revision.agent_settings:
            layers = tuple(filter(None, [tuple(self._http.find(host))]))
            route = route._replace(rule="allow the agent's settings", model=False, no_body=True, layers=layers)
        read_only, rule, origin = False, route.rule, route.origin
        for layer in route.layers:
            here = self._covering(layer, path)
            passed = next((item for item in here if not item.methods or method in item.methods), None)
            if passed is None:
                return denials.outside_rules(layer, here, method, path)
            read_only |= all(item.methods and SAFE_METHODS.issuperset(item.methods) for item in here)
            rule, origin = f"allow {passed}", passed.origin
        mcp, graphql = self._in_scope(l7.mcp, host, path), self._in_scope(l7.graphql, host, path)
        decision = route._replace(rule=rule, origin=origin, read_only=read_only, mcp=mcp, graphql=graphql)
        return beside_git(decision, host, method, path, may_write(decision, method, path)) if route.git else decision

    def _covering(self, layer: tuple[RequestRule, ...], path: str) -> list[RequestRule]:
        return [item for item in layer if paths.within(item.paths, path)]

    def _scheme_denial(self, route: Decision, host: str, plain: bool) -> Decision | None:
        model = self._model_at(host)
        if model and plain != (model.scheme == "http"):
            return Decision(Reason.WRONG_SCHEME, f"{host} is kept for {model}", model.origin)
        if not plain and not route.decrypt:
            return Decision(Reason.NOT_VISIBLE, f"rules apply to {host}, and l7.mode is not intercept", route.origin)
        if plain and route.credentials and not route.service:
            first = route.credentials[0]
            return Decision(Reason.WRONG_SCHEME, f"the credential {first.name} goes only over TLS", first.origin)
        return None

    def _in_scope(self, block: Block | None, host: str, path: str) -> Block | None:
        if block is None or self._model_at(host) or (block.hosts and not self._scopes[type(block)].find(host)):
            return None
        return block if not block.paths or any(paths.may_match(rule, path) for rule in block.paths) else None


def may_write(decision: Decision, method: str, path: str) -> bool:
    """Whether an allowed request could change something. One that must be a GraphQL query cannot."""
    graphql = decision.graphql
    queries_only = graphql and not graphql.allow_mutations and any(paths.matches(rule, path) for rule in graphql.paths)
    return method not in SAFE_METHODS and not queries_only
