---
DOCUMENTATION:
  name: allow_presets
  short_description: Expand presets into allow rules
  version_added: 0.1.0
  author: The Airlock maintainers (!UNKNOWN)
  description:
    - Gives the rules that a profile's C(network.allowPresets) stands for, each once.
    - C(apt), C(cargo), C(dnf), C(go), C(maven), C(npm) and C(pypi) stand for a site's own registries,
      and fail unless O(registries) has them.
  options:
    _input:
      description: A preset's name, or a list of names.
      type: raw
      required: true
    registries:
      description: The site's registries. The default is the variable C(sandbox_registries).
      type: dict

EXAMPLES: |
  - name: List the hosts of two presets
    ansible.builtin.debug:
      msg: "{{ ['github', 'claude'] | airlock.sandbox.allow_presets | map(attribute='domain') }}"

RETURN:
  _value:
    description: The rules, each with C(domain) and C(ports).
    type: list
    elements: dict
