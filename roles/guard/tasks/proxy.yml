---
- name: Send the host's own downloads through upstream_proxy, if there is one
  airlock.sandbox.host_proxy:
    boundary: "{{ guard_boundary | default({}) }}"
    secrets: "{{ guard_secrets | default({}) }}"
    secret_env: "{{ guard_secret_env | default([]) }}"
  register: guard_downloads
