---
- name: Put the policies in force
  ansible.builtin.import_tasks: policies.yml
  vars:
    sandbox_validate_only: false

- name: Bring the instances to their state, on one backend even if the other fails
  block:
    - name: Bring the instances to their state
      airlock.sandbox.incus_instance:
        <<: &sandboxes
          sandboxes: "{{ sandbox_instances or [] }}"
          templates: "{{ sandbox_templates or [] }}"
          profile_path: "{{ sandbox_profile_path }}"
          required_profiles: "{{ sandbox_required_profiles }}"
          owner: "{{ ansible_user | default(omit) }}"
        site:
          boundary: "{{ guard_boundary | default({}) }}"
          registries: "{{ sandbox_registries }}"
          image_max_age: "{{ sandbox_image_max_age }}"
      register: sandbox_results
  always:
    - name: Bring the Lima instances to their state
      airlock.sandbox.lima_instance: *sandboxes
      register: sandbox_lima_results
      when: sandbox_needs_lima
