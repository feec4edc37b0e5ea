---
# awx import --conf.format yaml < templates.yml
# The organization, project, inventory and two credentials that are named here must exist; see docs/awx.md.
job_templates:
  - name: Airlock plan
    natural_key:
      type: job_template
      name: Airlock plan
      organization: &organization {type: organization, name: Default}
    description: Show what each sandbox would gain and lose. Changes nothing.
    project: &project {type: project, name: Airlock, organization: *organization}
    inventory: &inventory {type: inventory, name: Airlock, organization: *organization}
    playbook: playbooks/plan.yml
    diff_mode: true
    ask_limit_on_launch: true
    survey_enabled: true
    # A survey gives text, and the role takes a list.
    extra_vars: &recreate |
      sandbox_recreate: "{{ sandbox_rebuild | default('') | replace(',', ' ') | split }}"
    related:
      credentials:
        - &hosts
          type: credential
          name: Airlock hosts
          organization: *organization
          credential_type: {type: credential_type, name: Machine, kind: ssh}
        - &keys
          type: credential
          name: Airlock model keys
          organization: *organization
          credential_type: {type: credential_type, name: Airlock model keys, kind: cloud}
      survey_spec: &rebuild
        name: ""
        description: ""
        spec:
          - variable: sandbox_rebuild
            question_name: Sandboxes that may be rebuilt
            question_description: Names, with commas. A rebuild loses all but mounted folders and the work in the workspace.
            type: text
            required: false

  - name: Airlock apply
    natural_key: {type: job_template, name: Airlock apply, organization: *organization}
    description: Install Airlock, and bring each sandbox to its declared state.
    project: *project
    inventory: *inventory
    playbook: playbooks/site.yml
    diff_mode: true
    ask_limit_on_launch: true
    survey_enabled: true
    extra_vars: *recreate
    related:
      credentials: [*hosts, *keys]
      survey_spec: *rebuild

  - name: Airlock report
    natural_key: &report {type: job_template, name: Airlock report, organization: *organization}
    description: Sum up what the sandboxes did, and show the proposals that wait.
    project: *project
    inventory: *inventory
    playbook: playbooks/report.yml
    ask_limit_on_launch: true
    survey_enabled: true
    related:
      credentials: [*hosts]
      survey_spec:
        name: ""
        description: ""
        spec:
          - variable: sandbox_report_hours
            question_name: Hours to look back
            type: integer
            required: false
            default: 24
            min: 1
            max: 8784
          - variable: sandbox_report_host
            question_name: Host that keeps the HTML page
            question_description: A host of the inventory. With none, the page ends with the job.
            type: text
            required: false

  - name: Airlock approve
    natural_key: &approve {type: job_template, name: Airlock approve, organization: *organization}
    description: Approve, deny or revoke a proposal, with no second person.
    project: *project
    inventory: *inventory
    playbook: playbooks/approve.yml
    diff_mode: true
    survey_enabled: true
    related:
      credentials: [*hosts]
      survey_spec:
        name: ""
        description: ""
        spec:
          - &proposal
            variable: sandbox_proposal
            question_name: Proposal
            question_description: Its id, as the report shows it.
            type: text
            required: true
          - &duration
            variable: sandbox_grant_for
            question_name: Approve for
            question_description: Such as 30m or 8h.
            type: text
            required: true
            default: 8h
          - variable: sandbox_decision
            question_name: Decision
            type: multiplechoice
            choices: [approve, deny, revoke]
            required: false
            default: approve

  - name: Airlock quarantine
    natural_key: {type: job_template, name: Airlock quarantine, organization: *organization}
    description: Cut a sandbox's network, freeze it, and keep the evidence.
    project: *project
    inventory: *inventory
    playbook: playbooks/quarantine.yml
    allow_simultaneous: true
    ask_limit_on_launch: true
    survey_enabled: true
    related:
      credentials: [*hosts]
      survey_spec:
        name: ""
        description: ""
        spec:
          - &sandbox {variable: sandbox_name, question_name: Sandbox, type: text, required: true, max: 40}
          - {variable: sandbox_reason, question_name: Reason, type: text, required: false}

  - name: Airlock release
    natural_key: {type: job_template, name: Airlock release, organization: *organization}
    description: Lift a quarantine.
    project: *project
    inventory: *inventory
    playbook: playbooks/release.yml
    ask_limit_on_launch: true
    survey_enabled: true
    related:
      credentials: [*hosts]
      survey_spec: {name: "", description: "", spec: [*sandbox]}

  - name: Airlock fetch
    natural_key: {type: job_template, name: Airlock fetch, organization: *organization}
    description: Fetch a sandbox's work into its owner's checkout on the host, also after the sandbox is gone.
    project: *project
    inventory: *inventory
    playbook: playbooks/fetch.yml
    ask_limit_on_launch: true
    survey_enabled: true
    related:
      credentials: [*hosts]
      survey_spec: {name: "", description: "", spec: [*sandbox]}

workflow_job_templates:
  - name: Airlock review
    natural_key: &review {type: workflow_job_template, name: Airlock review, organization: *organization}
    description: Report, wait for a person, then approve the proposal that was named at launch.
    organization: *organization
    allow_simultaneous: true
    survey_enabled: true
    related:
      survey_spec: {name: "", description: "", spec: [*proposal, *duration]}
      workflow_nodes:
        - identifier: approve
          natural_key: &last {type: workflow_job_template_node, identifier: approve, workflow_job_template: *review}
          unified_job_template: *approve
        - identifier: approval
          natural_key: &gate {type: workflow_job_template_node, identifier: approval, workflow_job_template: *review}
          related:
            create_approval_template:
              name: Approve the proposal?
              description: Find this workflow's sandbox_proposal in the report job's output, and read its entries.
              timeout: 86400
            success_nodes: [*last]
        - identifier: report
          natural_key: {type: workflow_job_template_node, identifier: report, workflow_job_template: *review}
          unified_job_template: *report
          related:
            success_nodes: [*gate]
