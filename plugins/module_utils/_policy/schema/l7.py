"""Layer 7 rules: what they say, and how they are read."""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass, field
from functools import cached_property

from ..._profile.allow import parse_host
from ..._profile.node import Node, quoted
from . import github, path_rules
from .policy import (
    bounded,
    describe_requests,
    filled,
    ordered,
    parse_one_host,
    read_methods,
    read_narrowing,
    read_paths,
)

DOWNLOAD_ONLY = "guard.download_only"


@dataclass(frozen=True)
class HttpRule:
    host: str
    methods: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    origin: str = field(default="", compare=False)

    def __str__(self) -> str:
        return self._words

    @cached_property
    def _words(self) -> str:
        return f"l7.http for {self.host}{describe_requests(self.methods, self.paths)}"


@dataclass(frozen=True)
class Scoped:
    """Rules for one protocol. With no hosts and no paths they apply to whatever turns out to be that protocol."""

    hosts: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    origin: str = field(default="", compare=False)

    @property
    def explicit(self) -> bool:
        return bool(self.hosts or self.paths)


@dataclass(frozen=True)
class McpRules(Scoped):
    allowed_methods: tuple[str, ...] = ()
    allowed_tools: tuple[str, ...] = ()
    denied_tools: tuple[str, ...] = ()


@dataclass(frozen=True)
class GitRule:
    host: str
    repository: str  # as in org/name: no outer slashes, no .git
    push: tuple[str, ...] = ()  # a `*` matches slashes too, as in a refspec
    origin: str = field(default="", compare=False)
    pull_requests: bool = False  # whether GitHub's API may open one
    repository_id: str = ""  # what GitHub's GraphQL calls the repository

    def __str__(self) -> str:
        also = "; open pull requests" if self.pull_requests else ""
        return f"l7.git for {self.host}/{self.repository} (push {', '.join(self.push) or 'nothing'}{also})"


@dataclass(frozen=True)
class GraphqlRules(Scoped):
    allow_mutations: bool = False
    operations: tuple[str, ...] = ()
    root_fields: tuple[str, ...] = ()
    git: tuple[GitRule, ...] = ()  # set by the Decider at GitHub's API, where a mutation must pass these too


@dataclass(frozen=True)
class L7:
    intercept: bool = False  # mode: intercept, and acknowledged
    http: tuple[HttpRule, ...] = ()
    mcp: McpRules | None = None
    graphql: GraphqlRules | None = None
    git: tuple[GitRule, ...] = ()
    download_only: tuple[str, ...] = ()  # guard.download_only, with each preset as its hosts

    def named_hosts(self) -> list[tuple[str, str, str]]:
        """Each host whose traffic Guard must see, with the rule that names it and that rule's origin."""
        rules: list[HttpRule | GitRule] = [*self.http, *self.git]
        named = [(rule.host, str(rule), rule.origin) for rule in rules]
        named += [(github.API, str(rule), rule.origin) for rule in self.git if rule.pull_requests]
        named += [(host, f"download_only for {host}", DOWNLOAD_ONLY) for host in self.download_only]
        for name, block in self.blocks().items():
            named += [(host, f"{name} for {host}", block.origin) for host in block.hosts]
        return named

    def blocks(self) -> dict[str, Scoped]:
        return {name: block for name, block in (("l7.mcp", self.mcp), ("l7.graphql", self.graphql)) if block}


def read_l7(node: Node) -> L7:
    l7 = filled(node, "mode", "intercept_ack", "http", "mcp", "graphql", "git")
    intercept, acknowledged = l7["mode"].choice(("sni", "intercept"), "sni") == "intercept", l7["intercept_ack"].flag()
    if intercept and not acknowledged:
        l7["intercept_ack"].refuse("must be true under mode: intercept, since Guard can then read what it forwards")
    return L7(
        intercept,
        tuple(sorted(dict.fromkeys(map(_read_http, bounded(l7["http"]))), key=dataclasses.astuple)),
        _read_mcp(l7["mcp"]) if l7["mcp"].given else None,
        _read_graphql(l7["graphql"]) if l7["graphql"].given else None,
        tuple(sorted(dict.fromkeys(map(_read_git, bounded(l7["git"], 1000))), key=dataclasses.astuple)),
    )


def _read_http(node: Node) -> HttpRule:
    rule = filled(node, "host", "methods", "paths", required=["host"])
    host = rule["host"].parsed(parse_host, "")
    return HttpRule(host, read_methods(rule["methods"]), read_paths(rule["paths"]), node.origin)


def _read_mcp(node: Node) -> McpRules:
    mcp = node.fields("hosts", "paths", "allowed_methods", "allowed_tools", "denied_tools")
    lists = (ordered(mcp[name].each(_parse_name)) for name in ("allowed_methods", "allowed_tools", "denied_tools"))
    return McpRules(read_narrowing(mcp["hosts"], parse_host), read_paths(mcp["paths"]), node.origin, *lists)


def _read_graphql(node: Node) -> GraphqlRules:
    graphql = node.fields("hosts", "paths", "allow_mutations", "operations", "root_fields")
    return GraphqlRules(
        read_narrowing(graphql["hosts"], parse_host),
        read_paths(graphql["paths"]),
        node.origin,
        graphql["allow_mutations"].flag(),
        ordered(graphql["operations"].each(_parse_graphql_name)),
        ordered(graphql["root_fields"].each(_parse_graphql_name)),
    )


def _read_git(node: Node) -> GitRule:
    required = ("host", "repository", "push")
    rule = filled(node, *required, "pull_requests", "repository_id", required=required)
    git = GitRule(
        rule["host"].parsed(parse_one_host, ""),
        rule["repository"].parsed(_parse_repository, ""),
        ordered(rule["push"].each(_parse_ref_pattern)),
        node.origin,
        rule["pull_requests"].flag(),
        rule["repository_id"].parsed(_parse_repository_id, ""),
    )
    if git.pull_requests and (git.host != github.GIT or git.repository.count("/") != 1):
        rule["pull_requests"].refuse(f"is only for a repository OWNER/NAME at {github.GIT}, whose API Guard knows")
    if git.repository_id and not git.pull_requests:
        rule["repository_id"].refuse("says where pull requests may be opened; add pull_requests: true, or remove it")
    return git


def _parse_name(text: str) -> str:
    if text != "*" and not (text.isprintable() and re.fullmatch(r"[^*\s]{1,256}", text)):
        raise ValueError(f'{quoted(text)} is not a name; write each in full, or "*" alone for any')
    return text


def _parse_graphql_name(text: str) -> str:
    if not re.fullmatch(r"\*|[A-Za-z_][A-Za-z0-9_]{0,255}", text):
        raise ValueError(f'{quoted(text)} is not a GraphQL name; write each in full, or "*" alone for any')
    return text


def _parse_repository(text: str) -> str:
    repository = text.strip("/").removesuffix(".git")
    if not re.fullmatch(r"[\w.~+@/-]{1,512}", repository) or path_rules.flaw("/" + repository):
        raise ValueError(f"{quoted(text)} is not a repository; write its path on the host, such as org/name")
    return repository


def _parse_repository_id(text: str) -> str:
    if not re.fullmatch(r"[A-Z][A-Za-z0-9_+/=-]{3,127}", text):
        raise ValueError(f"{quoted(text)} is not a GraphQL id; `gh repo view OWNER/NAME --json id` prints it")
    return text


def _parse_ref_pattern(text: str) -> str:
    if not is_ref(text.replace("*", "x")):
        raise ValueError(f"{quoted(text)} is not a ref; write it in full, such as refs/heads/agent/*")
    return text


def is_ref(text: str) -> bool:
    """The part of git-check-ref-format that keeps a name under the prefix it starts with."""
    return text.startswith("refs/") and not re.search(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|/[./]|@\{|[./]$", text)
