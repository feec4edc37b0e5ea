"""All that is known of each agent CLI."""

from ansible_collections.airlock.sandbox.plugins.module_utils._agents import AGENTS
from ansible_collections.airlock.sandbox.plugins.module_utils._agents.agent import Agent, Context, Login, Npm
