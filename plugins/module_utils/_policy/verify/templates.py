"""A sandbox has one GuardPolicy. This makes it from the `guard:` block, the profile and the agent."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from ..._agents import AGENTS
from ..._agents.agent import Api, Login
from ..._profile.allow import AllowRule
from ..._profile.network import Network
from ..._profile.presets import PRESETS, expand_presets, preset_rules
from ..._profile.registries import Registry
from ..decide.question import Question
from ..schema import hosts, model_apis
from ..schema.agents import MODEL_CREDENTIAL, held_login, is_tunnelled
from ..schema.boundary import Boundary
from ..schema.config import GuardConfig
from ..schema.credentials import LOGIN, Credential, ordered_credentials
from ..schema.l7 import HttpRule
from ..schema.policy import Egress, GuardPolicy, Model, egress_of, ordered_rules
from ..schema.revision import Revision
from .contradictions import Contradiction, Kind

_READ_METHODS = ("GET", "HEAD")
_MODEL_HOSTS = {name: agent.api.host for name, agent in AGENTS.items() if agent.api}
_UNUSED_INPUTS = {
    "no_network": ("model_endpoint", "allowlist"),
    "model_only": ("allowlist",),
    "read_only_api": ("model_endpoint",),
}


@dataclass
class Assembly:
    """Collects what does not fit in `found` and carries on, so that one run reports everything."""

    guard: GuardConfig
    network: Network
    registries: Mapping[str, Registry]
    agent: str = ""
    agent_auth: str = "api_key"
    found: list[Contradiction] = field(default_factory=list)

    def revision(self, boundary: Boundary) -> Revision:
        """A draft for the verifier. Never apply it."""
        policy = self._policy()
        # As a layer 7 rule, it narrows the token host whatever wider rule or grant allows that too.
        at_token_host = (HttpRule(rule.host, rule.methods, rule.paths, rule.origin) for rule in self._token_rules())
        return Revision(
            policy=policy,
            l7=replace(self.guard.l7, http=(*self.guard.l7.http, *at_token_host), download_only=self._download_only()),
            canaries=self.guard.canaries,
            boundary=boundary,
            topology=self.guard.topology,
            timeout_ms=self.guard.watchdog_timeout_ms,
            max_model_requests=self.guard.max_model_requests,
            budget=self.guard.budget,
            model_tools=self.guard.model_tools,
            models=self.guard.models,
            agent_settings=self._agent_settings(policy.model),
            dns_servers=self.network.dns.servers,
            dns_disabled=self.network.dns.disabled,
            ports=tuple(sorted(self.network.ports, key=lambda port: (port.host, port.protocol))),
        )

    @property
    def _login(self) -> Login | None:
        return held_login(self.agent, self.agent_auth, self.guard)

    def _token_rules(self) -> list[Egress]:
        login = self._login
        return [Egress(login.token_host, 443, ("POST",), login.token_paths, f"agent {self.agent}")] if login else []

    def _download_only(self) -> tuple[str, ...]:
        entries = self.guard.download_only
        of_presets = self._preset_rules(entry for entry in entries if entry in PRESETS)
        return tuple(sorted({*entries} - {*PRESETS} | {rule.host for rule in of_presets}))

    def _policy(self) -> GuardPolicy:
        guard = self.guard
        exact = guard.policy is not None or guard.template in _UNUSED_INPUTS
        policy = self._explicit(guard.policy) if guard.policy else self._from_template(with_profile=not exact)
        if exact:
            self._check_profile_is_covered(policy)
        deny_lan = self.network.deny_lan if policy.deny_lan is None else policy.deny_lan
        return replace(policy, zones=policy.allowed_zones, deny_lan=deny_lan)

    def _explicit(self, policy: GuardPolicy) -> GuardPolicy:
        for name, given in self._inputs().items():
            if given:
                message = f"guard.policy is the whole policy, so guard.{name} would be ignored; keep one of the two"
                self._report(Kind.POLICY_WITH_TEMPLATE, message, f"policy with {name}")
        if self.network.deny_lan_given and policy.deny_lan not in (None, self.network.deny_lan):
            message = "the policy's network.deny_lan differs from the profile's denyLAN; make them agree"
            self._report(Kind.PROFILE_NOT_COVERED, message, f"denyLAN: {str(self.network.deny_lan).lower()}")
        return policy

    def _from_template(self, *, with_profile: bool) -> GuardPolicy:
        guard, unused = self.guard, _UNUSED_INPUTS.get(self.guard.template, ())
        for name in filter(self._inputs().get, unused):
            message = f"{guard.template} takes no {name}; remove it, or use model_plus_allowlist"
            self._report(Kind.TEMPLATE_INPUT, message, f"{guard.template} with {name}")
        rules = [] if "allowlist" in unused else list(guard.allowlist)
        if guard.template == "read_only_api":
            rules = self._read_only(rules)
        model, credentials, presets = (None, [], []) if "model_endpoint" in unused else self._model()
        if model:
            rules.append(Egress(model.host, model.port, model.methods, model.paths, model.origin))
        if with_profile:
            rules += egress_of(self._profile_entries(model))
            presets += self.network.presets()
        return GuardPolicy(
            egress=ordered_rules([*rules, *self._token_rules(), *self._preset_rules(presets)]),
            model=model,
            credentials=ordered_credentials(
                [*guard.credentials, *credentials, *registry_credentials(presets, self.registries)]
            ),
            limits=guard.limits,
            origin=guard.origin,
        )

    def _profile_entries(self, model: Model | None) -> list[AllowRule]:
        """A built-in profile adds no second model: its host would be a tunnel, in which a stranger's key works."""
        own = model.host if model else _MODEL_HOSTS.get(self.agent)
        others = model_apis.PROVIDERS - {own} if model or self.agent else frozenset()
        return [entry for entry in self.network.allow if not (entry.built_in and entry.domain in others)]

    def _model(self) -> tuple[Model | None, list[Credential], list[str]]:
        """The model, the agent's credential for it, and the presets to tunnel in its place."""
        guard, model = self.guard, self.guard.model_endpoint
        tunnelled, login = is_tunnelled(self.agent, self.agent_auth, guard), self._login
        if (tunnelled or login) and guard.topology == "outside":
            message = f"topology outside gives the guest no model route, but {self.agent} would log in from it"
            self._report(Kind.TEMPLATE_INPUT, message + "; use topology inside", "topology: outside")
        if tunnelled:
            return model, [], [self.agent]
        if login:
            tokens = Credential(MODEL_CREDENTIAL, "", (login.token_host,), origin=f"agent {self.agent}", type=LOGIN)
            return replace(model or self._model_of(login.api), credential=MODEL_CREDENTIAL), [tokens], []
        if self.agent:
            return self._agent_model(model)
        if guard.template and not model:
            message = f"{guard.template} needs a model; set guard.model_endpoint, or the sandbox's agent"
            self._report(Kind.TEMPLATE_INPUT, message, f"{guard.template} without model_endpoint")
        return model, [], []

    def _model_of(self, api: Api) -> Model:
        return Model(api.host, methods=("POST",), paths=api.calls, origin=f"agent {self.agent}")

    def _agent_model(self, given: Model | None) -> tuple[Model | None, list[Credential], list[str]]:
        agent, origin = AGENTS[self.agent], f"agent {self.agent}"
        assert agent.api
        model = given or self._model_of(agent.api)
        # The agent's key goes to another host only if model_endpoint asks for it by name.
        if not model.credential and model.host == agent.api.host:
            model = replace(model, credential=MODEL_CREDENTIAL)
        if model.credential != MODEL_CREDENTIAL or any(
            item.name == MODEL_CREDENTIAL for item in self.guard.credentials
        ):
            return model, [], []
        variable = agent.variable(self.agent_auth)
        if not variable:
            message = f"{self.agent} takes no long-lived token; use agent_auth api_key or login"
            self._report(Kind.TEMPLATE_INPUT, message, f"agent_auth: {self.agent_auth}")
        return model, [Credential(MODEL_CREDENTIAL, variable or agent.api_key, origin=origin)], []

    def _agent_settings(self, model: Model | None) -> tuple[str, ...]:
        """Only at the agent's own provider. A guard.policy is the whole policy, so nothing is added to one."""
        api = AGENTS[self.agent].api if self.agent and not self.guard.policy else None
        api = self._login.api if self._login else api
        return api.settings if api and model and model.host == api.host else ()

    def _read_only(self, rules: list[Egress]) -> list[Egress]:
        if not rules:
            self._report(
                Kind.TEMPLATE_INPUT, "read_only_api needs its hosts; set guard.allowlist", "an empty allowlist"
            )
        for rule in rules:
            for method in sorted(set(rule.methods) - set(_READ_METHODS)):
                message = f"read_only_api allows only GET and HEAD, not {rule}; use model_plus_allowlist or a policy"
                request = Question(hosts.example(rule.host), rule.port or 443, "https", method, "/")
                self._report(Kind.TEMPLATE_INPUT, message, request, rule.origin)
        kept = ((rule, tuple(method for method in _READ_METHODS if method in rule.methods)) for rule in rules)
        return [replace(rule, methods=methods or _READ_METHODS) for rule, methods in kept]

    def _check_profile_is_covered(self, policy: GuardPolicy) -> None:
        index = hosts.HostIndex((rule.host, rule.port, rule) for rule in policy.egress)
        entries = egress_of(entry for entry in self.network.allow if not entry.built_in)
        for rule in entries + self._preset_rules(self.network.presets(built_in=False)):
            if not index.find(rule.host, rule.port):
                host = hosts.example(rule.host)
                port = rule.port or next((port for port in range(443, 65536) if not index.find(host, port)), 1)
                message = (
                    f"the profile allows {rule}, but {self.guard.template or 'guard.policy'} does not;"
                    " remove the entry, or allow it there too"
                )
                self._report(Kind.PROFILE_NOT_COVERED, message, Question(host, port), rule.origin)

    def _preset_rules(self, presets: Iterable[str]) -> list[Egress]:
        rules = []
        for name in presets:
            try:
                rules += egress_of(preset_rules([name], self.registries))
            except ValueError as error:
                self._report(Kind.UNRESOLVED_PRESET, str(error), f"preset {name}")
        return rules

    def _inputs(self) -> dict[str, object]:
        guard = self.guard
        return {
            "policy_template": guard.template,
            "model_endpoint": guard.model_endpoint,
            "allowlist": guard.allowlist,
            "credentials": guard.credentials,
            "limits": guard.limits.given(),
        }

    def _report(self, kind: Kind, message: str, counterexample: Question | str, origin: str = "") -> None:
        self.found.append(Contradiction(kind, message, counterexample, origin or self.guard.origin))


def registry_credentials(presets: Iterable[str], registries: Mapping[str, Registry]) -> list[Credential]:
    """Each is bound to its registry's index alone: the hosts that an index links to may be anybody's."""
    credentials: dict[tuple[str, int], Credential] = {}
    for name in sorted(expand_presets(presets)):
        registry = registries.get(name)
        if registry and registry.credential:
            index = registry.rules[0]
            new = Credential(
                f"registry-{name}", registry.credential, (), index.ports[0], "", f"sandbox_registries.{name}"
            )
            known = credentials.setdefault((new.from_env, new.port), new)
            credentials[new.from_env, new.port] = replace(known, hosts=tuple(sorted({*known.hosts, index.domain})))
    return list(credentials.values())
