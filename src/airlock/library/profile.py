"""A sandbox as the inventory declares it, and its merged profile."""

from ansible_collections.airlock.sandbox.plugins.module_utils._agents import AGENTS
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.agents import held_login
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.sandbox import (
    MAX_NAME,
    Sandbox,
    parse_name,
)
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.schema.sandbox_template import Template
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.built_in import WORKSPACE
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.durations import parse_duration
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.environment import no_value_for, read_env
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.logins import (
    AGENT_LOGINS,
    CREDENTIALS,
    LOGIN_FILES,
    is_login_name,
)
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.mounts import Mount, MountPolicy
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.network import Dns, Network
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.node import Node
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.packages import (
    MANAGERS,
    PACKAGES,
    native_packages,
)
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.paths import expand, parse_host_path, with_name
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.presets import PRESETS, needed_registries
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.problems import Invalid, Problem
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.registries import Registry, parse_registry_url
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.render import render_rule
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.sizes import format_size
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.spec import ProfileSpec
