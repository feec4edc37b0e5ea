"""The two examples of the policy format that must always load as they are."""

POLICY = """\
version: 1
network:
  dns:
    allowed_zones: ["model.example"]
    allowed_record_types: ["A", "AAAA"]
  egress:
    - host: api.model.example
      port: 443
      protocol: tcp
      allowed_methods: ["POST"]
      allowed_paths: ["/v1/chat/completions"]
model:
  host: api.model.example
  port: 443
  scheme: https
  allowed_methods: ["POST"]
  allowed_paths: ["/v1/chat/completions"]
  credential: model-main
credentials:
  - name: model-main
    from_env: MODEL_API_KEY
limits:
  requests_per_minute: 60
  dns_queries_per_minute: 120
  bytes_in: 1048576
  bytes_out: 262144
  max_request_bytes: 262144
  max_response_bytes: 1048576
  max_concurrent_requests: 4
"""

L7 = """\
l7:
  mode: intercept
  intercept_ack: true
  http:
    - host: api.github.com
      methods: [GET, HEAD]
      paths: ["/repos/*/readme"]
  mcp:
    allowed_methods: ["tools/list", "tools/call"]
    allowed_tools: ["read_file", "search"]
    denied_tools: ["delete_repository", "deploy", "rotate_key"]
  graphql:
    allow_mutations: false
    operations: ["ReadRepo"]
    root_fields: ["repository", "viewer"]
"""
