---
DOCUMENTATION:
  name: report_summary
  short_description: Sum up the hosts' reports as data
  version_added: 0.1.0
  description:
    - The playbook C(airlock.sandbox.report) publishes this with M(ansible.builtin.set_stats).
    - It holds none of a guest's free text, such as a proposal's reason.
  author: The Airlock maintainers (!UNKNOWN)
  options:
    _input:
      description: For each host's name, the registered result of the command C(airlock report --json).
      type: dict
      required: true

EXAMPLES: |
  - name: Ask for the report
    ansible.builtin.command: /usr/local/bin/airlock report --json
    register: registered
    changed_when: false

  - name: Show the proposals that wait on this host
    ansible.builtin.debug:
      msg: "{{ ({inventory_hostname: registered} | airlock.sandbox.report_summary).proposals }}"

RETURN:
  _value:
    description: The summary.
    type: dict
    contains:
      silent_hosts:
        description: The hosts that gave no report.
        type: list
        elements: str
      sandboxes:
        description: Each with C(host), C(sandbox), C(state), C(allowed), C(denied), C(incidents) and C(journal_intact).
        type: list
        elements: dict
      proposals:
        description: Those that are pending, each with C(host), C(sandbox), C(id) and its parsed C(entries).
        type: list
        elements: dict
