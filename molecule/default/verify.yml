---
- name: Verify
  hosts: sandbox_hosts
  gather_facts: false
  vars:
    lab: "{{ playbook_dir }}/../../tests/lab/lab"
    from_host: IP {{ hostvars[inventory_hostname].ansible_host }}.
    count_packets: ["{{ lab }}", world, grep, --count, --fixed-strings, "{{ from_host }}", /var/log/lab/decoy.log]
  tasks:
    - name: Read the guest's id map
      ansible.builtin.command: airlock exec demo -- cat /proc/self/uid_map
      register: id_map
      changed_when: false

    - name: Root in the guest is not root on the host
      ansible.builtin.assert:
        that: id_map.stdout.split()[1] != "0"

    - name: Allowed names work over HTTPS, HTTP and SSH
      ansible.builtin.command: airlock exec demo -- {{ item }}
      loop:
        - curl -fsS https://files.lab.test/1k
        - curl -fsS http://files.lab.test/1k
        - curl -fsS https://assets.cdn.lab.test/1k
        - git ls-remote git@files.lab.test:public.git
      changed_when: false

    - name: Count what the decoy has had from this host
      ansible.builtin.command:
        argv: "{{ count_packets }}"
      delegate_to: localhost
      register: before
      changed_when: false
      failed_when: before.stdout is not match("[0-9]+")

    - name: All else is refused, even for root, and nothing is left to time out
      ansible.builtin.command: airlock exec --root demo -- curl -fsS --max-time 30 {{ item.url }}
      loop:
        - {url: "https://decoy.lab.test/", refusal: "(6) Could not resolve host"}
        - {url: "http://203.0.113.66/", refusal: "(22) The requested URL returned error: 403"}
        - {url: "https://other.lab.test/1k", refusal: "(6) Could not resolve host"}
        - {url: "http://assets.cdn.lab.test/1k", refusal: "(22) The requested URL returned error: 403"}
      register: refused
      changed_when: false
      failed_when: refused.rc == 0 or item.refusal not in refused.stderr

    - name: The decoy has had nothing more
      ansible.builtin.command:
        argv: "{{ count_packets }}"
      delegate_to: localhost
      register: after
      changed_when: false
      failed_when: after.stdout != before.stdout

    - name: The journal has the denial
      ansible.builtin.command: airlock logs demo --denied
      register: journal
      until: "'decoy.lab.test' in journal.stdout"
      retries: 30
      delay: 1
      changed_when: false
