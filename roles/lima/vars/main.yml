---
lima_qemu:
  x86_64: [qemu-system-x86, ovmf]
  aarch64: [qemu-system-arm, qemu-efi-aarch64]
lima_packages: "{{ lima_qemu[ansible_facts.architecture] + ['qemu-utils', 'ipxe-qemu'] }}"
lima_is_usable: "{{ lima_found.stdout | default('') is search('version v?([2-9]|[1-9][0-9]+)[.]') }}"
