---
- name: Make root's folder for Ansible's temporary files, or the next task warns that it is missing
  ansible.builtin.file:
    path: ~/.ansible/tmp
    state: directory
    mode: "0700"

- name: Give root a range of ids for guests, unless it has one
  ansible.builtin.replace:
    path: "{{ item }}"
    regexp: '(?ms)\A(?!.*^root:\d+:\d{7})'
    replace: "root:{{ incus_idmap }}\n"
  loop: [/etc/subuid, /etc/subgid]

- name: Find the way to the downloads
  ansible.builtin.import_role:
    name: airlock.sandbox.guard
    tasks_from: proxy

- name: Update apt's lists
  ansible.builtin.apt:
    update_cache: true
  vars: &downloading
    ansible_python_interpreter: "{{ guard_downloads.python }}"

- name: Ask apt where packages come from
  ansible.builtin.command: apt-cache madison nftables incus-client
  register: incus_sources
  changed_when: false

- name: Add backports, on the mirror that apt already uses
  ansible.builtin.copy:
    dest: /etc/apt/sources.list.d/airlock-backports.list
    content: |
      deb {{ incus_sources.stdout | regex_findall('(\S+) bookworm/main') | first }} bookworm-backports main
    mode: "0644"
  when: incus_backports and 'bookworm-backports' not in incus_sources.stdout

- name: Fetch the list of backports
  ansible.builtin.apt:
    update_cache: true
  vars: *downloading
  when: incus_backports

- name: Install the packages
  ansible.builtin.apt:
    name: "{{ incus_packages }}"
    default_release: "{{ 'bookworm-backports' if incus_backports else omit }}"
    install_recommends: false
  vars: *downloading

- name: Start Incus
  ansible.builtin.systemd_service:
    name: incus.socket
    enabled: true
    state: started
