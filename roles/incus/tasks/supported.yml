---
- name: Learn what the host runs
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", apparmor, distribution, platform, service_mgr, pkg_mgr]

- name: Check that the host is supported
  ansible.builtin.assert:
    that: >-
      ansible_facts.service_mgr == 'systemd'
      and ansible_facts.distribution in incus_oldest
      and ansible_facts.distribution_major_version is version(incus_oldest[ansible_facts.distribution], '>=')
    fail_msg: >-
      A sandbox host needs Linux's network namespaces and systemd; use Debian 13. Debian 12 and Ubuntu 24.04 or later
      are accepted too.
      macOS has neither, and examples/mac makes a Linux VM there to be the host.
    quiet: true
