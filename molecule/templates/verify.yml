---
- name: The tighter template is in force
  hosts: sandbox_hosts
  gather_facts: false
  vars:
    as_ann: [runuser, --login, ann, --command]
    as_ben: [runuser, --login, ben, --command]
  tasks:
    - name: The running sandbox still reaches the host that stays
      ansible.builtin.command:
        argv: "{{ as_ann + ['cd ann && airlock run shell -- ' + fetch + ' https://files.lab.test/1k'] }}"
      changed_when: false

    - name: It no longer reaches the other
      ansible.builtin.command:
        argv: "{{ as_ann + ['cd ann && airlock run shell -- ' + fetch + ' https://other.lab.test/1k'] }}"
      register: dropped
      changed_when: false
      failed_when: dropped.stderr is not search('Could not resolve host|Connection reset by peer|Broken pipe')

    - name: Guard refused that, and the guest was never restarted
      ansible.builtin.command: airlock logs shell-ann
      register: journal
      changed_when: false
      failed_when: >-
        journal.stdout is not search('deny.*other.lab.test') or journal.stdout_lines | select('search', 'started') | length != 1

    - name: It has the new limit on memory
      ansible.builtin.command: incus --project airlock config get shell-ann limits.memory
      register: memory
      changed_when: false
      failed_when: memory.stdout | int != 1024 ** 3

    - name: The user who was dropped can run nothing
      ansible.builtin.command:
        argv: "{{ as_ben + ['cd ben && airlock run shell -- true'] }}"
      register: refused
      changed_when: false
      failed_when: refused.rc != 125 or 'offers ben no template' not in refused.stderr

    - name: That user sees only their orphan, and removes it
      ansible.builtin.command:
        argv: "{{ as_ben + ['airlock list --json && airlock rm shell-ben'] }}"
      register: listed
      changed_when: true
      failed_when: >-
        listed.rc != 0 or listed.stdout | from_json | items2dict(key_name='name', value_name='orphan') != {'shell-ben': true}
