---
- name: Make the hosts a cluster that has no pool yet, as its administrator would
  hosts: sandbox_hosts
  gather_subset: ["!all", "!min", apparmor, distribution, service_mgr, pkg_mgr]
  vars:
    founder: "{{ ansible_play_hosts_all | first }}"
  tasks:
    - name: Create the owners, each with a folder to work in
      ansible.builtin.shell: useradd --create-home {{ item }} && runuser --user {{ item }} -- mkdir ~{{ item }}/work
      args:
        creates: /home/{{ item }}/work
      loop: [alice, bob]

    - name: Install Incus
      ansible.builtin.import_role:
        name: airlock.sandbox.incus
        tasks_from: install

    - name: Found the cluster
      ansible.builtin.command: incus admin init --preseed
      args:
        stdin: |
          config:
            core.https_address: {{ ansible_host }}:8443
          cluster:
            enabled: true
            server_name: {{ inventory_hostname }}
      when: inventory_hostname == founder
      changed_when: true

    - name: Invite the other
      ansible.builtin.command: incus cluster add --quiet {{ inventory_hostname }}
      delegate_to: "{{ founder }}"
      register: invitation
      when: inventory_hostname != founder
      changed_when: true

    - name: Join
      ansible.builtin.command: incus admin init --preseed
      args:
        stdin: |
          cluster:
            enabled: true
            server_address: {{ ansible_host }}:8443
            cluster_token: {{ invitation.stdout }}
      when: inventory_hostname != founder
      changed_when: true
