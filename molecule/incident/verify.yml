---
- name: A guest asks, and a person approves
  hosts: sandbox_hosts
  gather_facts: false
  vars:
    fetch: airlock exec incident -- curl -fsS --max-time 30 https://other.lab.test/1k
    propose: [airlock, exec, incident, --, curl, -fsS, "http://guard.internal/proposals", -d]
    # The guest's reason is a template, which nothing on its way may run.
    wishes:
      - !unsafe '{"allow": ["other.lab.test:443"], "reason": "{{ undefined_variable }}"}'
      - '{"allow": ["*.decoy.lab.test"], "reason": "It covers the canary"}'
  tasks:
    - name: A denial says how to ask
      ansible.builtin.command: airlock exec incident -- curl -sS http://files.lab.test/1k
      register: denial
      changed_when: false
      failed_when: "'http://guard.internal/proposals' not in denial.stdout"

    - name: The guest asks twice
      ansible.builtin.command:
        argv: "{{ propose + [item] }}"
      loop: "{{ wishes }}"
      changed_when: true

    - name: Both proposals wait, with what they would gain or what the verifier has against them
      airlock.sandbox.guard_proposal:
        name: incident
      register: asked
      until: asked.proposals | length == 2
      retries: 30
      delay: 1

    - name: The guest's words are only text
      ansible.builtin.assert:
        that:
          - "'undefined_variable' in asked.proposals[0].reason"
          - "asked.proposals[0].gains == ['destination: other.lab.test:443']"
          - "'canary_allowed' in asked.proposals[1].objections[0]"

    - name: The verifier refuses the second
      airlock.sandbox.guard_proposal:
        id: "{{ asked.proposals[1].id }}"
        state: approved
        by: carol
      register: refused
      failed_when: "'canary_allowed' not in refused.msg | default('')"

    - name: It is denied, once
      airlock.sandbox.guard_proposal:
        id: "{{ asked.proposals[1].id }}"
        state: denied
      loop: [true, false]
      register: denied
      failed_when: denied.changed != item or denied.proposal.state != "denied"

    - name: Check mode would approve the first
      airlock.sandbox.guard_proposal:
        id: "{{ asked.proposals[0].id }}"
        state: approved
      check_mode: true
      register: checked
      failed_when: not checked.changed

    - name: So far it opens nothing
      ansible.builtin.command: "{{ fetch }}"
      register: closed
      changed_when: false
      failed_when: "'Could not resolve' not in closed.stderr"

    - name: Approve it
      ansible.builtin.include_tasks: tasks/survey.yml
      vars:
        playbook: approve
        answers: {sandbox_proposal: "{{ asked.proposals[0].id }}", sandbox_grant_for: 1h, awx_user_name: carol}

    - name: Read the journal
      airlock.sandbox.guard_events:
        name: incident
        query: actor == 'carol'
      register: journal

    - name: The policy has a new hash, and both outcomes name who decided
      ansible.builtin.assert:
        that:
          - published.airlock_decision.state == "approved"
          - published.airlock_decision.expires is number
          - published.airlock_decision.hash != checked.hash
          - journal.events[-2:] | map(attribute="reason") == ["verification_failed", "approved"]

    - name: Apply the inventory again
      airlock.sandbox.guard_config:
        sandboxes: "{{ sandbox_instances }}"
        boundary: "{{ guard_boundary }}"
      register: applied

    - name: The plan shows the grant, and leaves it in place
      ansible.builtin.assert:
        that:
          - not applied.sandboxes.incident.changed
          - applied.sandboxes.incident.hash == published.airlock_decision.hash
          - applied.sandboxes.incident.lines | select("search", asked.proposals[0].id ~ ", approved by carol") is any

    - name: The guest reaches it now
      ansible.builtin.command: "{{ fetch }}"
      register: granted
      until: granted.rc == 0
      retries: 30
      delay: 1
      changed_when: false

    - name: Revoke it
      airlock.sandbox.guard_proposal:
        id: "{{ asked.proposals[0].id }}"
        state: revoked
      register: revoked
      failed_when: revoked.hash != checked.hash

    - name: It is closed again
      ansible.builtin.command: "{{ fetch }}"
      register: closed
      changed_when: false
      failed_when: closed.stderr is not search('^curl.*(Could not resolve host|Connection reset by peer|Broken pipe)')

- name: A guest touches a canary
  hosts: sandbox_hosts
  gather_facts: false
  tasks:
    - name: It looks the name up, in a process that may be frozen at any moment
      ansible.builtin.command: >-
        airlock exec --root incident -- systemd-run --on-active=1 --timer-property=AccuracySec=1ms
        getent hosts vault.decoy.lab.test
      changed_when: true

    - name: It is quarantined
      airlock.sandbox.sandbox_info:
        name: incident
      register: tripped
      until: tripped.sandboxes[0].power == "frozen"
      retries: 60
      delay: 1

    - name: It cannot be removed
      airlock.sandbox.incus_instance:
        sandboxes: [{name: incident, image: lab/debian, state: absent}]
      register: removal
      failed_when: "'while it is quarantined' not in removal.msg | default('')"

- name: A run of the sandboxes' role leaves it so
  hosts: sandbox_hosts
  gather_facts: false
  roles:
    - airlock.sandbox.sandbox

- name: A person releases it, and quarantines it again
  hosts: sandbox_hosts
  gather_facts: false
  tasks:
    - name: Check mode would release it
      airlock.sandbox.guard_quarantine:
        name: incident
        state: released
      check_mode: true
      register: checked
      failed_when: not checked.changed

    - name: It is still the canary's incident
      airlock.sandbox.guard_quarantine:
        name: incident
      register: again
      failed_when: again.changed or again.sandbox.power != "frozen" or again.sandbox.cause is not match("canary_hostname")

    - name: Release it
      ansible.builtin.include_tasks: tasks/survey.yml
      vars:
        playbook: release
        answers: {sandbox_name: incident}

    - name: It goes on
      ansible.builtin.command: airlock exec incident -- curl -fsS --max-time 5 https://files.lab.test/1k
      register: fetched
      until: fetched.rc == 0
      retries: 30
      delay: 1
      changed_when: false

    - name: The release was published, and is not repeated
      airlock.sandbox.guard_quarantine:
        name: incident
        state: released
      register: again
      failed_when: again.changed or published.airlock_released[0].state != "open"

    - name: A mistyped name is no success
      ansible.builtin.include_tasks: tasks/survey.yml
      vars:
        playbook: quarantine
        answers: {sandbox_name: incidnet}
        refusal: No host that answered has a sandbox

    - name: Quarantine it
      ansible.builtin.include_tasks: tasks/survey.yml
      vars:
        playbook: quarantine
        answers: {sandbox_name: incident, sandbox_reason: "--it's odd; $HOME", sandbox_actor: dave}

    - name: The published report has the reason and the person
      ansible.builtin.command:
        argv: [cat, "{{ published.airlock_quarantined[0].report }}"]
      register: report
      changed_when: false
      failed_when: report.stdout is not search("Cause +--it's odd; .HOME\\nBy +dave")
