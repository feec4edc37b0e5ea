---
- name: Run a playbook on extra vars alone, as AWX does, namely {{ playbook }}
  ansible.builtin.command:
    argv: ["{{ lab }}", playbook, "playbooks/{{ playbook }}.yml", "--extra-vars={{ answers | to_json }}"]
    expand_argument_vars: false
    chdir: "{{ playbook_dir }}/../.."
  environment:
    ANSIBLE_SHOW_CUSTOM_STATS: "true"
    ANSIBLE_FORCE_COLOR: "false"
    ANSIBLE_CALLBACK_RESULT_FORMAT: json
  delegate_to: localhost
  register: job
  changed_when: true
  failed_when: (job.rc != 0) != (refusal is defined) or refusal | default("") not in job.stdout

- name: Read what it published
  ansible.builtin.set_fact:
    published: '{{ job.stdout.partition("RUN:")[2] | trim | from_yaml or {} }}'
