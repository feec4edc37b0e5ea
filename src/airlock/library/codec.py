"""Dataclasses to JSON data and back, for code that must start without loading the policy."""

from ansible_collections.airlock.sandbox.plugins.module_utils._profile.codec import WrongShape, decode, encode
