---
# Makes one Linux VM on this machine, and adds it to the inventory as the host for sandboxes. See docs/lima.md.
- name: Make a Linux VM
  hosts: localhost
  gather_facts: false
  vars:
    mac_vm_name: airlock
    mac_vm_state: started
    mac_vm_config:
      base: ["template:_images/debian-13"]
      cpus: 4
      memory: 8GiB
      disk: 120GiB
      # The VM sees no folder of the Mac's but those listed here, as {location: ~/src, mountPoint: /src, writable: true}.
      mounts: []
      containerd: {system: false, user: false}
      propagateProxyEnv: false
  tasks:
    - name: Bring the VM to its state
      airlock.sandbox.lima_instance:
        name: "{{ mac_vm_name }}"
        state: "{{ mac_vm_state }}"
        config: "{{ mac_vm_config }}"
      register: mac_vm

    - name: Add it to the inventory
      ansible.builtin.add_host:
        name: lima-{{ mac_vm_name }}
        groups: sandbox_hosts
        ansible_ssh_common_args: -F {{ mac_vm.ssh_config | quote }}
      changed_when: false
      when: mac_vm.ssh_config is defined and mac_vm_state == 'started'
