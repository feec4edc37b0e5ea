---
- name: Ask for missing secrets before a first install
  ansible.builtin.import_role:
    name: airlock.sandbox.sandbox
    tasks_from: secrets
  tags: sandboxes

- name: Install
  tags: install
  block:
    - name: Install Incus
      ansible.builtin.import_role:
        name: airlock.sandbox.incus
      when: sandbox_needs_incus

    - name: Install Lima
      ansible.builtin.import_role:
        name: airlock.sandbox.lima
      when: sandbox_needs_lima

    - name: Install Guard
      ansible.builtin.import_role:
        name: airlock.sandbox.guard

    - name: Run the watchdog
      ansible.builtin.import_role:
        name: airlock.sandbox.watchdog
