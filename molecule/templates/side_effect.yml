---
- name: Each person runs the template, with no password
  hosts: sandbox_hosts
  gather_facts: false
  tasks:
    - name: The sandbox has their folder, and reaches what the template allows
      ansible.builtin.command:
        argv: [runuser, --login, "{{ item }}", --command, "cd {{ item }} && airlock run shell -- sh -c '{{ script }}'"]
      vars:
        script: "cat who && {{ fetch }} https://files.lab.test/1k && {{ fetch }} https://other.lab.test/1k"
      loop: "{{ people }}"
      register: ran
      changed_when: true
      failed_when: ran.rc != 0 or ran.stdout != item

- name: The same inventory again
  ansible.builtin.import_playbook: ../../playbooks/plan.yml

- name: The operator tightens the template
  hosts: sandbox_hosts
  gather_facts: false
  tasks:
    - name: Nothing was to change, and nothing is an orphan
      ansible.builtin.assert:
        that:
          - sandbox_policies is not changed and sandbox_results is not changed
          - sandbox_policies.sandboxes | sort == ['shell-ann', 'shell-ben']
          - sandbox_policies.orphans == []

    - name: Drop a host and a user, and give less memory
      ansible.builtin.set_fact:
        template_allows: ["files.lab.test:443"]
        template_users: [ann]
        template_memory: 1GiB

- name: Plan it
  ansible.builtin.import_playbook: ../../playbooks/plan.yml

- name: Read the plan, and apply it
  hosts: sandbox_hosts
  gather_facts: false
  pre_tasks:
    - name: It names what the template and its sandbox lose
      ansible.builtin.assert:
        that:
          - "'- loses user: ben' in sandbox_policies.templates.shell.lines"
          - sandbox_policies.templates.shell.lines | select('match', loss) | length == 1
          - sandbox_policies.sandboxes['shell-ann'].lines | select('match', loss) | length == 1
          - sandbox_policies.orphans == ['shell-ben']
      vars:
        loss: "- loses destination: other.lab.test:443"
  roles:
    - role: airlock.sandbox.sandbox
