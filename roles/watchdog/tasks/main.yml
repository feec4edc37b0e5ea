---
- name: Install the units of the watchdog, the disks and the boot
  ansible.builtin.copy:
    content: "{{ watchdog_units[item] }}"
    dest: "{{ item }}"
    mode: "0644"
  loop: "{{ watchdog_units | list }}"

- name: Run the daemons, on the installed release
  ansible.builtin.command: /usr/local/bin/airlock host daemons
  register: watchdog_daemons
  changed_when: watchdog_daemons.stdout | from_json
  when: not ansible_check_mode
