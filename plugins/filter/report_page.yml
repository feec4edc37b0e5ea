---
DOCUMENTATION:
  name: report_page
  short_description: Make one HTML page of the hosts' reports
  version_added: 0.1.0
  description:
    - The playbook C(airlock.sandbox.report) uses this. The page is self-contained, has no script, and shows a guest's
      text as text. A host that was unreachable or gave no report is shown as such.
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

  - name: Write a page for this host alone
    ansible.builtin.copy:
      content: "{{ {inventory_hostname: registered} | airlock.sandbox.report_page }}"
      dest: report.html
      mode: "0600"
    delegate_to: localhost

RETURN:
  _value:
    description: The page.
    type: str
