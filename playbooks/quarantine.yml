---
# Extra vars: sandbox_name; sandbox_reason, sandbox_actor.
- name: Quarantine a sandbox, on every host that has one of that name
  hosts: sandbox_hosts
  become: true
  gather_facts: false
  vars:
    wanted: "{{ sandbox_name | default('') | string | trim }}"
  tasks:
    - name: List the sandboxes
      airlock.sandbox.sandbox_info:
      register: listed

    - name: Note whether this host has it
      ansible.builtin.set_fact:
        sandbox_is_here: "{{ wanted in listed.sandboxes | map(attribute='name') }}"

    - name: Check that some host has it # noqa: run-once[task]
      ansible.builtin.assert:
        that: ansible_play_hosts | map('extract', hostvars, 'sandbox_is_here') is any
        fail_msg: No host that answered has a sandbox "{{ wanted }}". Set sandbox_name to one that `airlock list` shows.
        quiet: true
      run_once: true

    - name: Quarantine it where it is
      when: sandbox_is_here
      block:
        - name: Cut, freeze, snapshot and report
          airlock.sandbox.guard_quarantine:
            name: "{{ wanted }}"
            reason: "{{ sandbox_reason | default(omit, true) }}"
            by: "{{ awx_user_name | default(sandbox_actor) | default(omit, true) }}"
          register: imposed

        # Without the cause, which may quote a guest: AWX hands these to later jobs as variables.
        - name: Publish the result
          ansible.builtin.set_stats:
            data:
              airlock_quarantined:
                - host: "{{ inventory_hostname }}"
                  sandbox: "{{ imposed.sandbox.name }}"
                  incident: "{{ imposed.sandbox.incident }}"
                  report: "{{ imposed.sandbox.incident_report }}"
