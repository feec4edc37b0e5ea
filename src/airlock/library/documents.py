"""Finding and reading YAML documents. It needs PyYAML, which the other parts do not."""

from ansible_collections.airlock.sandbox.plugins.plugin_utils import yaml_files
from ansible_collections.airlock.sandbox.plugins.plugin_utils.library import Library
