---
- name: Remove the sandbox
  ansible.builtin.import_playbook: ../../site.yml
  vars:
    sandbox_instances:
      - name: demo
        image: lab/debian
        state: absent

- name: Check the removal
  hosts: sandbox_hosts
  gather_facts: false
  tasks:
    - name: No instance, namespace or unit is left of it
      ansible.builtin.command: "{{ item }}"
      loop:
        - incus list --all-projects --format csv --columns n
        - ip netns list
        - systemctl list-units --no-legend --state active,failed airlock*@demo.*
      register: left
      changed_when: false
      failed_when: left.rc != 0 or left.stdout != ""

- name: Take Airlock off the host
  ansible.builtin.import_playbook: ../../playbooks/uninstall.yml

- name: Check what is left
  hosts: sandbox_hosts
  gather_facts: false
  tasks:
    - name: Its code and units are gone, and the journal is not
      ansible.builtin.shell: |
        test -z "$(find /opt /usr/local/bin /etc/systemd /etc/sudoers.d -name '*airlock*')" &&
        test -z "$(systemctl list-units --no-legend --state active 'airlock*')" &&
        grep -q removed /var/log/airlock/demo/*.jsonl
      changed_when: false
