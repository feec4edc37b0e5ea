#!/usr/bin/python

DOCUMENTATION = r"""
module: guard_policy
short_description: Verify, hash and compile a Guard policy
version_added: 0.1.0
description:
  - Gives the policy that a sandbox would get and what it compiles to, or every contradiction in it. It changes nothing.
  - It runs on the controller. A relative path is looked for beside the playbook and beside the inventory.
  - A host verifies each policy again before it applies it, and then also knows its own addresses.
  - The fields are in C(docs/policies.md) and C(docs/boundary.md).
author: The Airlock maintainers (!UNKNOWN)
extends_documentation_fragment: [airlock.sandbox.read_only]
attributes:
  action:
    description: An action plugin does the work, so the task needs no connection to a host.
    support: full
options:
  guard:
    description:
      - A sandbox's C(guard) block. Its C(policy) is a mapping or a path.
      - Its C(credentials) may be known names, and may have C(type), C(from_command) and C(renew). No command is run.
    type: dict
  network:
    description:
      - The C(network) of a merged profile, as M(airlock.sandbox.profile) returns it.
      - Every entry counts as your own, so an explicit policy or an exact template must cover it.
    type: dict
  boundary:
    description: As the variable C(guard_boundary).
    type: dict
  registries:
    description: As the variable C(sandbox_registries).
    type: dict
  agent:
    description: The sandbox's agent, which supplies the model endpoint and its credential.
    type: str
    choices: [claude, codex, cursor, gemini, opencode, pi]
  agent_auth:
    description: How the agent signs in.
    type: str
    choices: [api_key, token, login]
    default: api_key
  agent_provider:
    description: The cloud at which the agent C(claude) finds its model. See C(docs/providers.md).
    type: str
    choices: [bedrock, vertex]
  env:
    description: The sandbox's C(env), from which O(agent_provider) takes its region and project.
    type: dict
"""

EXAMPLES = r"""
- name: Verify a policy file against the hosts' boundary
  airlock.sandbox.guard_policy:
    guard:
      policy: policies/reviewer.yml
    boundary: "{{ guard_boundary }}"

- name: Compile a template
  airlock.sandbox.guard_policy:
    agent: claude
    guard:
      policy_template: model_plus_allowlist
      allowlist: ["github.com:443"]
  register: compiled
"""

RETURN = r"""
policy:
  description: The normalised GuardPolicy, with its defaults spelled out. It reads back to the same hash.
  returned: success
  type: dict
hash:
  description: The SHA-256 of the policy's canonical form, in hexadecimal.
  returned: success
  type: str
revision:
  description: A second SHA-256, which also covers layer 7 rules, canaries, the boundary and the other settings.
  returned: success
  type: str
nftables:
  description: The ruleset of the sandbox's network namespace.
  returned: success
  type: str
resolver:
  description: The names that Guard answers, the range it answers from, and the resolvers it asks.
  returned: success
  type: dict
routes:
  description: Each egress rule, with what narrows it and its C(mode), one of tunnel, http, intercept and broker.
  returned: success
  type: list
  elements: dict
bindings:
  description: Each host and port at which a credential's placeholder is swapped for its value.
  returned: success
  type: list
  elements: dict
reasons:
  description: Every reason code that Guard can write to the journal, with its meaning.
  returned: success
  type: dict
contradictions:
  description: Every place where enforcement would differ from the documents.
  returned: failure
  type: list
  elements: dict
  contains:
    kind:
      description: The class, such as C(allowed_and_blocked).
      type: str
    message:
      description: The cause and the cure.
      type: str
    counterexample:
      description: A request or a value that shows it.
      type: str
    origin:
      description: Where the rule was written.
      type: str
errors:
  description: Every field that could not be read, as M(airlock.sandbox.profile) returns them. The verifier did not run.
  returned: failure
  type: list
  elements: dict
"""
