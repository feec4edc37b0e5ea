---
incus_oldest: {Debian: "12", Ubuntu: "24"}
incus_server: "{{ 'incus' if incus_virtual_machines | bool or ansible_facts.distribution == 'Ubuntu' else 'incus-base' }}"
incus_qemu: "{{ ['qemu-system', 'virtiofsd'] if incus_virtual_machines | bool and ansible_facts.distribution == 'Ubuntu' else [] }}"
incus_packages: "{{ [incus_server, 'incus-client'] + incus_qemu + (['btrfs-progs'] if incus_pool_driver == 'btrfs' else []) }}"
incus_backports: "{{ ansible_facts.distribution_release == 'bookworm' }}"
