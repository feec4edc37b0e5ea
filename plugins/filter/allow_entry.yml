---
DOCUMENTATION:
  name: allow_entry
  short_description: Parse an allow entry
  version_added: 0.1.0
  author: The Airlock maintainers (!UNKNOWN)
  description:
    - Turns one line of an allow file into a rule for a profile's C(network.allow).
    - Fails, with the cause, for an entry that a profile would refuse.
  options:
    _input:
      description: C(host), C(host:80,443), C(*.host) or C(.host), an IP address, C([v6]:ports) or C(http(s)://host[:port]).
      type: str
      required: true

EXAMPLES: |
  - name: Gives example.com with ports 80 and 443
    ansible.builtin.debug:
      msg: "{{ 'Example.com:443,80' | airlock.sandbox.allow_entry }}"

RETURN:
  _value:
    description: C(domain) in its canonical spelling, and the sorted C(ports). No ports means any.
    type: dict
