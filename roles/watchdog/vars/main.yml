---
# The role guard reads these too, for its survey, so the path goes by the folder that holds both roles.
watchdog_units:
  /etc/systemd/system/airlock-watchdog.service: >-
    {{ lookup('ansible.builtin.file', role_path ~ '/../watchdog/files/airlock-watchdog.service', rstrip=false) }}
  /etc/systemd/system/airlock-disks.service: >-
    {{ lookup('ansible.builtin.file', role_path ~ '/../watchdog/files/airlock-disks.service', rstrip=false) }}
  /etc/systemd/system/airlock.service: >-
    {{ lookup('ansible.builtin.file', role_path ~ '/../watchdog/files/airlock.service', rstrip=false) }}
