---
# GET and HEAD only. Guard must decrypt to see the method.
policy_template: read_only_api
allowlist:
  - api.data.example:443
  - host: wiki.example.com
    port: 443
    allowed_paths: [/pages]
limits:
  requests_per_minute: 120
  bytes_out: 10MiB
l7:
  mode: intercept
  intercept_ack: true
