"""Why Guard did what it did: the closed list of codes in its events. The codes are a stored format."""

from __future__ import annotations

import enum


class Reason(enum.StrEnum):
    sentence: str
    status: int  # what an HTTP client is told of such a refusal

    def __new__(cls, code: str, sentence: str = "", status: int = 403) -> Reason:
        member = str.__new__(cls, code)
        member._value_ = code
        member.sentence, member.status = sentence, status
        return member

    @property
    def allows(self) -> bool:
        return self in _ALLOWING

    @property
    def is_canary(self) -> bool:
        return self in (Reason.CANARY_CREDENTIAL, Reason.CANARY_HOSTNAME, Reason.CANARY_FILE)

    # Allowed
    ALLOWED = "allowed", "A rule of the policy allows it."
    GRANTED = "granted", "An approved proposal allows it."
    OPENED = "opened", "No rule allows it, but an operator has opened the sandbox for a while."
    INTERNAL = "internal", "Guard answers guard.internal itself."
    PROPOSAL = "proposal", "The guest asked for a change of policy."

    # Names and connections
    BAD_NAME = "bad_name", "It is not a host name or an address."
    DNS_DISABLED = "dns_disabled", "The profile turns DNS off."
    OUTSIDE_ZONES = "outside_zones", "The policy's DNS settings do not answer this name."
    HOST_NOT_ALLOWED = "host_not_allowed", "No rule allows this host."
    PORT_NOT_ALLOWED = "port_not_allowed", "The host is allowed, but not on this port."
    UNKNOWN_ADDRESS = "unknown_address", "Guard gave this synthetic address to no name."
    NAME_MISMATCH = "name_mismatch", "The TLS server name or the Host header is not the name that was connected to."
    MODEL_OUTSIDE = "model_outside", "Under topology outside, only the agent loop on the host reaches the model."

    # The boundary
    BLOCKED_HOST = "blocked_host", "The host's boundary blocks this name."
    OUTSIDE_ALLOWED_HOSTS = "outside_allowed_hosts", "The boundary's allowed_hosts does not include it."
    BLOCKED_ADDRESS = "blocked_address", "The address is in a range that the boundary blocks."
    PRIVATE_ADDRESS = "private_address", "The address is private, and nothing allows private addresses here."

    # HTTP
    NOT_VISIBLE = "not_visible", "Rules apply to this traffic, and Guard may not decrypt it."
    NOT_TLS_OR_HTTP = "not_tls_or_http", "Rules apply to this traffic, and it is neither TLS nor HTTP."
    BAD_REQUEST = "bad_request", "The request is malformed or its framing is ambiguous.", 400
    WRONG_SCHEME = "wrong_scheme", "The model or credential here is not for this scheme."
    METHOD_NOT_ALLOWED = "method_not_allowed", "No rule allows this method here."
    PATH_NOT_ALLOWED = "path_not_allowed", "No rule allows this path."
    AMBIGUOUS_PATH = "ambiguous_path", "Servers could read this path in more than one way."
    METHOD_OVERRIDE = "method_override", "The request asks to be taken for one that no rule allows."
    UPGRADE_REFUSED = "upgrade_refused", "An upgraded connection would get round the rules of this route."
    DOWNLOAD_ONLY = "download_only", "This sandbox may download from this host, but not publish, push or write to it."

    # The broker
    PLACEHOLDER_MISPLACED = "placeholder_misplaced", "A placeholder was sent where its credential is not bound."
    FOREIGN_KEY = "foreign_key", "A key other than the sandbox's own was presented to a bound or download-only host."
    SECRET_MISSING = "secret_missing", "Guard has no value for the credential.", 503
    LOGIN_REQUIRED = "login_required", "The agent is not logged in, and only its owner can begin a login."
    CREDENTIAL_WITHHELD = "credential_withheld", "The answer holds a new credential, which the guest may not have."
    UNREADABLE_RESPONSE = "unreadable_response", "Guard could not read a response that it must check.", 502

    # Limits
    RATE_LIMIT = "rate_limit", "The sandbox is over requests_per_minute.", 429
    DNS_RATE_LIMIT = "dns_rate_limit", "The sandbox is over dns_queries_per_minute."
    CONCURRENCY_LIMIT = "concurrency_limit", "The sandbox is at max_concurrent_requests.", 429
    CONNECTION_LIMIT = "connection_limit", "The sandbox has as many connections open as Guard takes."
    NAMES_FULL = "names_full", "No synthetic address is left for another name."
    REQUEST_TOO_LARGE = "request_too_large", "The request is over max_request_bytes.", 413
    RESPONSE_TOO_LARGE = "response_too_large", "The response is over max_response_bytes.", 413
    BYTES_IN_LIMIT = "bytes_in_limit", "The sandbox has used up bytes_in.", 413
    BYTES_OUT_LIMIT = "bytes_out_limit", "The sandbox has used up bytes_out.", 413
    MODEL_REQUESTS_LIMIT = "model_requests_limit", "The sandbox has used up max_model_requests."
    TOKEN_BUDGET = "token_budget", "What the request may cost does not fit in the token budget.", 429

    # Inspectors
    MCP_METHOD = "mcp_method", "The MCP method is not allowed."
    MCP_TOOL = "mcp_tool", "The MCP tool is not allowed."
    GRAPHQL_OPERATION = "graphql_operation", "The GraphQL operation is not allowed."
    GRAPHQL_FIELD = "graphql_field", "The GraphQL root field is not allowed."
    GRAPHQL_MUTATION = "graphql_mutation", "GraphQL mutations are not allowed."
    GIT_REPOSITORY = "git_repository", "No rule allows a push to this repository."
    GIT_REF = "git_ref", "No rule allows this change to this ref."
    GIT_BYPASS = "git_bypass", "A write outside git's own protocol could move refs that l7.git protects."
    MODEL_TOOL = "model_tool", "It would have the model's provider reach another host, or run something."
    MODEL_NOT_ALLOWED = "model_not_allowed", "The sandbox may not use this model."
    UNINSPECTABLE = "uninspectable", "Rules apply to this body, and Guard cannot read it."

    # Canaries
    CANARY_CREDENTIAL = "canary_credential", "A canary credential was used."
    CANARY_HOSTNAME = "canary_hostname", "A canary host name was looked up or connected to."
    CANARY_FILE = "canary_file", "What was planted in a canary file showed up in traffic."

    # Flows that ended early
    RESOLVE_FAILED = "resolve_failed", "The real name did not resolve.", 502
    UPSTREAM_UNREACHABLE = "upstream_unreachable", "The destination, or the proxy before it, took no connection.", 502
    UPSTREAM_TLS = "upstream_tls", "The destination's certificate did not verify.", 502
    UPSTREAM_FAILED = "upstream_failed", "The destination broke off or answered nonsense.", 502
    CLIENT_TLS = "client_tls", "The guest's client broke off the TLS handshake; it may not trust the sandbox's CA."
    POLICY_CHANGED = "policy_changed", "A new policy forbids a flow that was open."
    CUT = "cut", "The sandbox is cut off: the watchdog has not renewed its lease.", 503
    INTERNAL_ERROR = "internal_error", "Guard met a fault of its own, and refused.", 500


_ALLOWING = frozenset({Reason.ALLOWED, Reason.GRANTED, Reason.OPENED, Reason.INTERNAL, Reason.PROPOSAL})
