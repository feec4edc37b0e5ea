"""What the filters share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from ansible.errors import AnsibleFilterError

from ..module_utils._profile.node import Node
from ..module_utils._profile.problems import Invalid
from .plain import plain

T = TypeVar("T")


def read_argument(name: str, value: object, reader: Callable[[Node], T]) -> T:
    """What `reader` makes of a filter's argument, or the filter's failure with every problem."""
    node = Node.root(plain(value), path=name)
    if not node.given:
        node.refuse("is null; give the filter a value")
    try:
        return node.read(reader)
    except Invalid as invalid:
        raise AnsibleFilterError(str(invalid)) from None
