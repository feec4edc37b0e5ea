---
# Extra vars: sandbox_name.
- name: Fetch a sandbox's work into its owner's checkout, on every host that has some under that name
  hosts: sandbox_hosts
  become: true
  gather_facts: false
  vars:
    wanted: "{{ sandbox_name | default('') | string | trim }}"
  tasks:
    - name: Fetch it, from the guest or from what was kept of it
      ansible.builtin.command:
        argv: [/usr/local/bin/airlock, fetch, --json, --, "{{ wanted }}"]
        expand_argument_vars: false
      register: sandbox_fetch
      changed_when: sandbox_fetch.stdout | default('[]', true) | from_json | selectattr('changed') | list | length > 0
      failed_when: sandbox_fetch.rc != 0 and not sandbox_fetch.stderr.startswith('airlock:' ~ ' you have no private copy')

    - name: Check that some host has it # noqa: run-once[task]
      ansible.builtin.assert:
        that: 0 in ansible_play_hosts | map('extract', hostvars, ['sandbox_fetch', 'rc'])
        fail_msg: No host that answered has work of "{{ wanted }}". Set sandbox_name to a sandbox with a workspace.
        quiet: true
      run_once: true

    # Without the branches, whose names a guest chose: AWX hands these to later jobs as variables.
    - name: Publish the result
      ansible.builtin.set_stats:
        data:
          airlock_fetched:
            - host: "{{ inventory_hostname }}"
              sandbox: "{{ wanted }}"
              repository: "{{ everything.repository }}"
              ref: "{{ everything.name }}"
              commit: "{{ everything.commit }}"
      vars:
        everything: "{{ sandbox_fetch.stdout | from_json | selectattr('name', 'eq', 'airlock/' ~ wanted) | first }}"
      when: sandbox_fetch.rc == 0
