---
- name: Refuse a host that cannot hold an airlock
  ansible.builtin.import_tasks: supported.yml

- name: Check the kernel and the disk
  airlock.sandbox.incus_prerequisites:
    require_apparmor: "{{ incus_require_apparmor }}"
    virtual_machines: "{{ incus_virtual_machines }}"
  register: incus_checked

- name: Look for Incus
  ansible.builtin.command:
    argv: "{{ ['dpkg-query', '--show', '--showformat=${db:Status-Status}\n'] + incus_packages }}"
    expand_argument_vars: false
  register: incus_installed
  changed_when: incus_installed.stdout_lines != ['installed'] * incus_packages | length
  failed_when: false
  check_mode: false

- name: Install Incus
  ansible.builtin.include_tasks: install.yml
  when: incus_installed is changed and not ansible_check_mode

- name: Restart Incus, which looks for AppArmor and QEMU only when it starts # noqa: no-handler
  ansible.builtin.systemd_service:
    name: incus.service
    state: restarted
  when: incus_installed is changed and incus_checked.needs_restart

- name: Create the project, the pool and local images
  airlock.sandbox.incus_host:
    pool_driver: "{{ incus_pool_driver }}"
    pool_source: "{{ incus_pool_source }}"
    pool_size: "{{ incus_pool_size }}"
    images: "{{ incus_images }}"
