---
# A whole GuardPolicy, for `guard: {policy: PATH}`.
version: 1
network:
  dns:
    allowed_zones: [model.example, example.com]
  egress:
    - host: api.model.example
      port: 443
    - host: git.example.com
      port: 22
model:
  host: api.model.example
  allowed_methods: [POST]
  allowed_paths: [/v1/chat/completions]
  credential: model-main
credentials:
  - name: model-main
    from_env: MODEL_API_KEY
limits:
  requests_per_minute: 60
  max_request_bytes: 8MiB
