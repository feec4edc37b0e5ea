---
# What `airlock run TEMPLATE` may start on this machine. After a change, run `make install` again.
#
# Each sandbox gets a private copy of the folder in which it is run. It reaches its agent's model, and what the built-in
# profile dev allows: apt, pip, npm and GitHub. It can install and clone from those, but not publish or push.
# docs/known-gaps.md says what can still leave, and what to do for code that must not leak.
# A template is for whoever installs it. To offer it to others, add a line such as   users: [alice, "%developers"]
base_image: images:debian/13

base_guard: &base_guard
  l7: {mode: intercept, intercept_ack: true} # Guard decrypts these hosts, to tell a download from an upload
  download_only: [apt, npm, pypi, github]

agent_guard: &agent_guard
  <<: *base_guard
  budget: {tokens: 50000000, per: day} # for each sandbox; cached input counts, and is most of it

sandbox_templates:
  - name: claude
    image: "{{ base_image }}"
    profiles: [dev]
    agent: claude # with ANTHROPIC_API_KEY from the shell that runs it; the guest gets only a placeholder
    # agent_auth: token # for a subscription: CLAUDE_CODE_OAUTH_TOKEN, from `claude setup-token`
    guard: *agent_guard
    home_files: # those that exist; a file that holds a key is left out
      - ~/.claude/CLAUDE.md
      - ~/.claude/settings.json
      - ~/.claude/agents
      - ~/.claude/commands
      - ~/.claude/skills

  - name: shell
    image: "{{ base_image }}"
    profiles: [dev]
    guard: *base_guard
    home_files: [~/.inputrc]

  # The other agents: uncomment one. docs/agents.md has more on each.
  #
  # - name: codex
  #   image: "{{ base_image }}"
  #   profiles: [dev]
  #   agent: codex # with CODEX_API_KEY
  #   guard: *agent_guard
  #   home_files: [~/.codex/AGENTS.md, ~/.codex/config.toml, ~/.codex/skills]
  #
  # - name: gemini
  #   image: "{{ base_image }}"
  #   profiles: [dev]
  #   agent: gemini # with GEMINI_API_KEY
  #   guard: *agent_guard
  #   home_files: [~/.gemini/GEMINI.md, ~/.gemini/settings.json, ~/.gemini/commands]
  #
  # - name: opencode
  #   image: "{{ base_image }}"
  #   profiles: [dev]
  #   agent: opencode # with ANTHROPIC_API_KEY
  #   guard: *agent_guard
  #   home_files: [~/.config/opencode/AGENTS.md, ~/.config/opencode/opencode.json]
  #
  # - name: pi
  #   image: "{{ base_image }}"
  #   profiles: [dev]
  #   agent: pi # with ANTHROPIC_API_KEY
  #   guard: *agent_guard
  #   home_files: [~/.pi/agent/AGENTS.md, ~/.pi/agent/settings.json, ~/.pi/agent/skills]
  #
  # - name: cursor
  #   image: "{{ base_image }}"
  #   profiles: [dev]
  #   agent: cursor # you log in inside the guest, which then holds a real token; no budget can be kept
  #   guard: *base_guard

# Sandboxes that the playbook itself makes and keeps, such as this one, which reaches github.com and nothing else.
#
# sandbox_instances:
#   - name: reviewer
#     image: "{{ base_image }}"
#     profiles: [profiles/github.yml]
