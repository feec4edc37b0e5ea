---
# What the host forbids, and the few private places that a policy may name.
guard_boundary:
  blocked_cidrs: [10.20.0.0/16]
  blocked_hosts: ["*.paste.example"]
  limits:
    requests_per_minute: 1200
  private_hosts:
    git.example.com: [10.1.0.0/24]
  host_services:
    ollama.host: 127.0.0.1:11434
  upstream_proxy:
    url: http://proxy.example.com:3128
    credential: PROXY_LOGIN
    no_proxy: [git.example.com]
