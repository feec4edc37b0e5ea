---
sandbox_required_profiles: [fleet, research]
guard_secrets:
  MODEL_KEY: lab-model-key

sandbox_instances:
  - name: analyst
    owner: alice
    image: lab/debian
    workspace: ~/work
    overrides: "{{ fleet_overrides }}"
    guard:
      model_endpoint:
        host: api.anthropic.com
        methods: [POST]
        paths: [/v1/messages]
        credential: model
      credentials:
        - name: model
          from_env: MODEL_KEY
      max_model_requests: 2
      budget:
        tokens: 1000000
        per: month
  - name: builder
    owner: bob
    profiles: [preview]
    image: lab/debian
    workspace: ~/work
    overrides: "{{ fleet_overrides }}"
