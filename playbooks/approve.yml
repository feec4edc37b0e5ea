---
# Extra vars: sandbox_proposal; sandbox_decision (approve, deny or revoke), sandbox_grant_for, sandbox_actor.
- name: Decide on a proposal
  hosts: sandbox_hosts
  become: true
  gather_facts: false
  vars:
    wanted: "{{ sandbox_proposal | default('') | string | trim }}"
    decision: "{{ sandbox_decision | default('approve') }}"
    states: {approve: approved, deny: denied, revoke: revoked}
  tasks:
    - name: Check the answers # noqa: run-once[task]
      ansible.builtin.assert:
        that: [wanted != "", decision in states]
        fail_msg: Set sandbox_proposal to an id that `airlock proposals` shows, and sandbox_decision to approve, deny or revoke.
        quiet: true
      run_once: true

    - name: Look for the proposal
      ansible.builtin.command: /usr/local/bin/airlock proposals --all --json
      register: listed
      changed_when: false
      check_mode: false

    - name: Note whether this host has it
      ansible.builtin.set_fact:
        sandbox_is_here: "{{ wanted in listed.stdout | from_json | map(attribute='id') }}"

    - name: Check that some host has it # noqa: run-once[task]
      ansible.builtin.assert:
        that: ansible_play_hosts | map('extract', hostvars, 'sandbox_is_here') is any
        fail_msg: No host that answered has the proposal {{ wanted }}.
        quiet: true
      run_once: true

    - name: Decide where it is
      when: sandbox_is_here
      block:
        - name: Record the decision
          airlock.sandbox.guard_proposal:
            id: "{{ wanted }}"
            state: "{{ states[decision] }}"
            duration: "{{ (sandbox_grant_for | default('') | trim if decision == 'approve' else '') or omit }}"
            by: "{{ awx_user_name | default(sandbox_actor) | default(omit, true) }}"
          register: decided

        # Without the guest's reason: AWX hands these to later jobs as variables.
        - name: Publish the result
          ansible.builtin.set_stats:
            aggregate: false
            data:
              airlock_decision:
                host: "{{ inventory_hostname }}"
                sandbox: "{{ decided.proposal.sandbox }}"
                id: "{{ decided.proposal.id }}"
                state: "{{ decided.proposal.state }}"
                entries: "{{ decided.proposal.entries }}"
                expires: "{{ decided.proposal.expires }}"
                hash: "{{ decided.hash }}"
