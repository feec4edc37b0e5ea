"""What sets a sandbox that `airlock run` made apart from one of the inventory's. It loads none of the policy code."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Origin:
    template: str
    folder: str
