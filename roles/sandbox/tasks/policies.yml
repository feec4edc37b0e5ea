---
- name: "{{ 'Read and verify every document' if sandbox_validate_only | bool else 'Apply the policies' }}"
  airlock.sandbox.guard_config:
    sandboxes: "{{ sandbox_instances or [] }}"
    templates: "{{ sandbox_templates or [] }}"
    profile_path: "{{ sandbox_profile_path }}"
    required_profiles: "{{ sandbox_required_profiles }}"
    owner: "{{ ansible_user | default(omit) }}"
    registries: "{{ sandbox_registries }}"
    publish_address: "{{ sandbox_publish_address }}"
    image_max_age: "{{ sandbox_image_max_age }}"
    recreate: "{{ sandbox_recreate }}"
    boundary: "{{ guard_boundary | default({}) }}"
    secrets: "{{ guard_secrets | default({}) }}"
    secret_env: "{{ guard_secret_env | default([]) }}"
    validate_only: "{{ sandbox_validate_only }}"
  register: sandbox_policies
