---
# Extra vars: sandbox_name; sandbox_actor.
- name: Release one sandbox from quarantine
  hosts: sandbox_hosts
  become: true
  gather_facts: false
  vars:
    wanted: "{{ sandbox_name | default('') | string | trim }}"
  tasks:
    - name: List the sandboxes
      airlock.sandbox.sandbox_info:
      register: listed

    - name: Note its state on this host
      ansible.builtin.set_fact:
        sandbox_state_here: "{{ listed.sandboxes | selectattr('name', 'eq', wanted) | map(attribute='state') | join }}"

    - name: Check that the name stands for one quarantine # noqa: run-once[task]
      ansible.builtin.assert:
        that: [found | length > 0, found.count("quarantined") <= 1]
        fail_msg: >-
          {{ 'Several hosts have a quarantined sandbox "%s". Choose one with --limit.' % wanted if found else
             'No host that answered has a sandbox "%s". Set sandbox_name to one that `airlock list` shows.' % wanted }}
        quiet: true
      vars:
        found: "{{ ansible_play_hosts | map('extract', hostvars, 'sandbox_state_here') | select | list }}"
      run_once: true

    - name: Release it where it is
      when: sandbox_state_here != ""
      block:
        - name: Lift the quarantine
          airlock.sandbox.guard_quarantine:
            name: "{{ wanted }}"
            state: released
            by: "{{ awx_user_name | default(sandbox_actor) | default(omit, true) }}"
          register: lifted

        - name: Publish the result
          ansible.builtin.set_stats:
            data:
              airlock_released:
                - host: "{{ inventory_hostname }}"
                  sandbox: "{{ lifted.sandbox.name }}"
                  state: "{{ lifted.sandbox.state }}"
          when: sandbox_state_here == "quarantined"
