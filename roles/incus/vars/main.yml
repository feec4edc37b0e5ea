---
incus_oldest: {Debian: "12", Ubuntu: "24"}
incus_backports: "{{ ansible_facts.distribution_release == 'bookworm' }}"
incus_server: "{{ 'incus' if incus_virtual_machines | bool or ansible_facts.distribution == 'Ubuntu' else 'incus-base' }}"
# The package incus brings its agent. The rest is only recommended, if that. Debian 12 has no virtiofsd.
incus_emulators:
  x86_64: [qemu-system-x86, ovmf]
  aarch64: [qemu-system-arm, qemu-efi-aarch64]
incus_qemu: >-
  {{ incus_emulators.get(ansible_facts.architecture, []) + ['qemu-utils', 'qemu-system-modules-spice', 'gdisk']
     + ([] if incus_backports else ['virtiofsd']) }}
incus_packages: >-
  {{ [incus_server, 'incus-client']
     + (incus_qemu if incus_virtual_machines | bool else [])
     + (['apparmor'] if ansible_facts.apparmor.status == 'enabled' else [])
     + (['btrfs-progs'] if incus_pool_driver == 'btrfs' else []) }}
