---
- name: Create
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Bring up the lab, with a pristine host
      ansible.builtin.command:
        argv: ["{{ playbook_dir }}/../../tests/lab/lab", reset]
      changed_when: true

    - name: A bad profile stops site.yml, with its file, line and cure
      ansible.builtin.command:
        argv: ["{{ playbook_dir }}/../../tests/lab/lab", play, --extra-vars, "{{ variables | to_json }}"]
      vars:
        variables:
          sandbox_instances:
            - name: demo
              image: lab/debian
              profiles: ["{{ playbook_dir }}/../../tests/lab/profiles/bad.yml"]
      register: refused
      changed_when: false
      failed_when: refused.rc == 0 or refused.stdout is not search('bad.yml:8:.*did you mean allow')

- name: Check that this changed nothing, and that the roles have everything left to do
  hosts: sandbox_hosts
  gather_facts: false
  tasks:
    - name: Look for what they install
      ansible.builtin.shell: command -v incus || command -v nft || command -v dnsmasq || command -v airlock
      register: found
      changed_when: false
      failed_when: found.stdout != ""
