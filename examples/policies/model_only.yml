---
# One model endpoint. The guest holds a placeholder in MODEL_API_KEY.
policy_template: model_only
model_endpoint:
  host: api.model.example
  methods: [POST]
  paths: [/v1/chat/completions]
  credential: model-main
credentials:
  - name: model-main
    from_env: MODEL_API_KEY
max_model_requests: 500
