"""What is enforced, and the Decider that answers for it."""

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide import l7
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.decider import SAFE_METHODS, Decider
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.decision import Decision
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.downloads import download_kind
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.question import Question
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.reasons import Reason
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema import github, hosts, link, model_apis
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.agents import LOGIN_HOSTS
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.boundary import (
    Boundary,
    HostNetwork,
    read_boundary,
)
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.canonical import document, meaning
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.config import (
    ACTIONS,
    Budget,
    Canaries,
    GuardConfig,
    Thresholds,
    Watcher,
    read_guard,
)
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.credentials import (
    AWS_KEY_ID,
    AWS_SECRET,
    AWS_SESSION,
    LOGIN,
    SIGV4,
    Credential,
)
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.l7 import GitRule, GraphqlRules, McpRules
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.link import GATE, GATE_MAC, Link
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.paths import (
    glob,
    is_ambiguous,
    loose_segments,
)
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.policy import (
    DEFAULT_LIMITS,
    Egress,
    Limits,
    read_policy,
)
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.revision import Grant, Revision
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.allow import (
    SCHEME_PORTS,
    AllowRule,
    parse_allow_entry,
    parse_host,
)
