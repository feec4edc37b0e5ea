---
- name: Refuse a host that cannot hold an airlock
  ansible.builtin.import_role:
    name: airlock.sandbox.incus
    tasks_from: supported

- name: Look for Lima, which refuses to run as root
  ansible.builtin.command: runuser -u nobody -- limactl --version
  register: lima_found
  changed_when: not lima_is_usable
  failed_when: false
  check_mode: false

- name: Check that a release of Lima is named
  ansible.builtin.assert:
    that: lima_is_usable or (lima_archive | length > 0 and lima_archive_sha256 is match('[0-9a-fA-F]{64}$'))
    fail_msg: This host has no limactl 2.0 or later; set lima_archive and lima_archive_sha256 to a release of Lima.
    quiet: true

- name: Find the way to the downloads
  ansible.builtin.import_role:
    name: airlock.sandbox.guard
    tasks_from: proxy

- name: Install Lima
  ansible.builtin.include_tasks: install.yml
  when: not lima_is_usable and not ansible_check_mode

- name: Look for QEMU
  ansible.builtin.command:
    argv: "{{ ['dpkg-query', '--show', '--showformat=${db:Status-Status}\n'] + lima_packages }}"
    expand_argument_vars: false
  register: lima_installed
  changed_when: lima_installed.stdout_lines != ['installed'] * lima_packages | length
  failed_when: false
  check_mode: false

- name: Install QEMU # noqa: no-handler
  ansible.builtin.apt:
    name: "{{ lima_packages }}"
    install_recommends: false
    update_cache: true
  vars: &downloading
    ansible_python_interpreter: "{{ guard_downloads.python }}"
  when: lima_installed is changed and not ansible_check_mode

- name: Download images
  ansible.builtin.get_url:
    url: "{{ item.url }}"
    dest: "{{ item.file }}"
    checksum: "{{ item.checksum }}"
    mode: "0644"
  vars: *downloading
  loop: "{{ lima_images | selectattr('url', 'defined') }}"
  loop_control:
    label: "{{ item.alias }}"

- name: Make the folder for the list of images
  ansible.builtin.file:
    path: /etc/airlock
    state: directory
    mode: "0755"

- name: Make the images known
  ansible.builtin.copy:
    dest: /etc/airlock/lima-images.json
    content: "{{ lima_images | to_nice_json }}\n"
    mode: "0600"
