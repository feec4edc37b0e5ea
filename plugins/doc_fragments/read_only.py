"""The attributes of a module that changes nothing."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
attributes:
  check_mode:
    description: It never changes anything, so it runs as usual.
    support: full
  diff_mode:
    description: There is no change to show.
    support: none
"""
