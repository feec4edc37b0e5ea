---
- name: Write one HTML page about every sandbox
  hosts: sandbox_hosts
  gather_facts: false
  vars:
    reports: "{{ dict(ansible_play_hosts_all | zip(ansible_play_hosts_all | map('extract', hostvars, 'sandbox_report'))) }}"
    summary: "{{ reports | airlock.sandbox.report_summary }}"
  tasks:
    - name: Ask each host for its report
      ansible.builtin.command:
        argv: [/usr/local/bin/airlock, report, --json, "--hours={{ sandbox_report_hours | default(24) }}"]
      become: true
      register: sandbox_report
      changed_when: false
      check_mode: false
      # The page says which hosts gave none, and why.
      ignore_errors: true
      ignore_unreachable: true

    - name: Show the proposals that wait # noqa: run-once[task]
      ansible.builtin.debug:
        msg: "{{ summary.proposals }}"
      when: summary.proposals | length > 0
      run_once: true

    - name: Publish the result # noqa: run-once[task]
      ansible.builtin.set_stats:
        aggregate: false
        data:
          airlock_report: "{{ summary }}"
      run_once: true

    - name: Write the page # noqa: run-once[task]
      ansible.builtin.copy:
        content: "{{ reports | airlock.sandbox.report_page }}"
        dest: "{{ path | expanduser | realpath if destination == 'localhost' else path }}"
        mode: "0600"
      vars:
        path: "{{ sandbox_report_path | default('airlock-report.html', true) }}"
        destination: "{{ sandbox_report_host | default('localhost', true) }}"
      become: false
      delegate_to: "{{ destination }}"
      run_once: true
