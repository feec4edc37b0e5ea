"""Building, verifying, planning and compiling a revision."""

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.compile.artifacts import bindings, nftables
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.compile.dhcp import dhcp_config
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.compile.ruleset import KEEP_LEASE
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.addresses import IPV4_MAPPED, AddressMap
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.plan.changes import idle_rules, plan
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.plan.deployment import (
    IMAGES_LABEL,
    Deployment,
    Outcome,
    Site,
    draft,
    secrets_required,
    secrets_wanted,
    template_label,
    template_plan,
    unresolved,
)
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.plan.narrowing import narrowed
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.plan.probes import attempts
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.plan.reach import INTERCEPTION, beyond
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.verify.build import (
    amend,
    build_revision,
    provisioning_revision,
)
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.verify.contradictions import Contradictory
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.presets import preset_rules
