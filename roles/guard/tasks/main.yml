---
- name: Find the way to the downloads
  ansible.builtin.import_tasks: proxy.yml

- name: Look for the packages that Guard needs
  ansible.builtin.command:
    argv: "{{ ['dpkg-query', '--show', '--showformat=${db:Status-Status}\n'] + guard_packages }}"
    expand_argument_vars: false
  register: guard_installed
  changed_when: guard_installed.stdout_lines != ['installed'] * guard_packages | length
  failed_when: false
  check_mode: false

- name: Install the packages that Guard needs # noqa: no-handler
  ansible.builtin.apt:
    name: "{{ guard_packages }}"
    install_recommends: false
    update_cache: true
  vars: &downloading
    ansible_python_interpreter: "{{ guard_downloads.python }}"
  when: guard_installed is changed and not ansible_check_mode

- name: Create the user who owns root's workspaces
  ansible.builtin.user:
    name: "{{ guard_user.name }}"
    system: true
    create_home: false
    home: "{{ guard_user.home }}"
    shell: "{{ guard_user.shell }}"

- name: Install Guard, its units and the airlock command
  airlock.sandbox.guard_release:
    requirements: "{{ lookup('ansible.builtin.file', 'requirements.txt') }}"
    files: "{{ guard_files }}"
  vars: *downloading
