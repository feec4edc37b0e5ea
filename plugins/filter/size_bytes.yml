---
DOCUMENTATION:
  name: size_bytes
  short_description: Turn a size into bytes
  version_added: 0.1.0
  author: The Airlock maintainers (!UNKNOWN)
  description:
    - Takes C(KiB), C(MiB), C(GiB), C(TiB), C(KB), C(MB), C(GB), C(TB) and C(B) in any letter case, or a number of bytes.
    - Fails for zero, a negative size and an ambiguous unit such as C(4G).
  options:
    _input:
      description: A size such as C(512MiB) or C(1.5 GB).
      type: raw
      required: true

EXAMPLES: |
  - name: Gives 1610612736
    ansible.builtin.debug:
      msg: "{{ '1.5GiB' | airlock.sandbox.size_bytes }}"

RETURN:
  _value:
    description: The number of bytes, rounded down.
    type: int
