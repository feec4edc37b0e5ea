---
- name: Show what site.yml would change
  hosts: sandbox_hosts
  become: true
  gather_facts: false
  check_mode: true
  diff: true
  roles:
    - role: airlock.sandbox.sandbox
  post_tasks:
    - name: Publish the result
      ansible.builtin.set_stats:
        data:
          airlock_plan:
            - host: "{{ inventory_hostname }}"
              changed: "{{ sandbox_policies is changed or sandbox_results is changed or sandbox_lima_results is changed }}"
              policies: "{{ sandbox_policies.sandboxes }}"
              instances: "{{ sandbox_lima_results.sandboxes | default({}) | combine(sandbox_results.sandboxes) }}"
              templates: "{{ sandbox_policies.templates }}"
              orphans: "{{ sandbox_policies.orphans }}"
