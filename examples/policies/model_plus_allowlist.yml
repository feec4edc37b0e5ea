---
# The model, and a repository to which the agent may push only its own branches.
policy_template: model_plus_allowlist
model_endpoint:
  host: api.model.example
  methods: [POST]
  paths: [/v1/chat/completions]
  credential: model-main
allowlist:
  - git.example.com:443
  - "*.docs.example.com:443"
credentials:
  - name: model-main
    from_env: MODEL_API_KEY
  - name: git
    from_env: GIT_TOKEN
    hosts: [git.example.com]
l7:
  mode: intercept
  intercept_ack: true
  git:
    - host: git.example.com
      repository: team/app
      push: [refs/heads/agent/*]
