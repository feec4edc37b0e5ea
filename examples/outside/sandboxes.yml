---
# ANTHROPIC_API_KEY=... ansible-playbook site.yml -e @examples/outside/sandboxes.yml
# Then, on the host: loop.py hands "Find the largest file under /usr"
guard_secret_env: [ANTHROPIC_API_KEY]
sandbox_instances:
  - name: hands
    image: images:debian/13
    guard:
      topology: outside
      policy_template: model_only
      model_endpoint:
        host: api.anthropic.com
        methods: [POST]
        paths: [/v1/messages]
        credential: model
      credentials:
        - name: model
          from_env: ANTHROPIC_API_KEY
      budget:
        tokens: 1000000
        per: day
