---
# awx import --conf.format yaml < credential_types.yml
credential_types:
  - name: Airlock model keys
    natural_key: {type: credential_type, name: Airlock model keys, kind: cloud}
    description: Keys that Guard holds for agents. A blank one keeps what the host has stored.
    kind: cloud
    inputs:
      fields:
        - {id: anthropic, label: "Anthropic API key (claude, opencode, pi)", type: string, secret: true}
        - {id: claude_token, label: Claude subscription token, type: string, secret: true}
        - {id: openai, label: OpenAI API key (codex), type: string, secret: true}
        - {id: gemini, label: Gemini API key, type: string, secret: true}
    injectors:
      env:
        ANTHROPIC_API_KEY: "{{ anthropic }}"
        CLAUDE_CODE_OAUTH_TOKEN: "{{ claude_token }}"
        CODEX_API_KEY: "{{ openai }}"
        GEMINI_API_KEY: "{{ gemini }}"
