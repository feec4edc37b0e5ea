---
- name: Take the variables of the role incus
  ansible.builtin.import_role:
    name: airlock.sandbox.incus
    tasks_from: variables

- name: Take the variables of the role watchdog
  ansible.builtin.import_role:
    name: airlock.sandbox.watchdog
    tasks_from: variables

- name: Compare the host with what the roles install
  airlock.sandbox.host_survey:
    requirements: "{{ lookup('ansible.builtin.file', 'requirements.txt') }}"
    files: "{{ guard_files }}"
    user: "{{ guard_user }}"
    units: "{{ watchdog_units }}"
    incus:
      require_apparmor: "{{ incus_require_apparmor | bool }}"
      virtual_machines: "{{ incus_virtual_machines | bool }}"
      pool_driver: "{{ incus_pool_driver }}"
      pool_source: "{{ incus_pool_source }}"
      pool_size: "{{ incus_pool_size }}"
      images: "{{ incus_images }}"
    boundary: "{{ guard_boundary | default({}) }}"
    secrets: "{{ guard_secrets | default({}) }}"
    secret_env: "{{ guard_secret_env | default([]) }}"
  register: guard_survey
