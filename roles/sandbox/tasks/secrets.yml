---
# After validate.yml. A host keeps the secrets of an earlier run, so only one that has had none is sure to lack them.
- name: Stop if a secret is missing
  when: sandbox_policies.missing_secrets | length > 0 and not ansible_check_mode
  block:
    - name: Look for secrets of an earlier run
      ansible.builtin.stat:
        path: /var/lib/airlock
      register: sandbox_state

    - name: Check the secrets
      ansible.builtin.fail:
        msg: "{{ sandbox_policies.missing_secrets | join('\n') }}"
      when: not sandbox_state.stat.exists
