---
# What `airlock run TEMPLATE` may start on this machine. After a change, run `make install` again.
#
# Each sandbox gets a private copy of the folder in which it is run, and reaches only its agent's model and what
# profiles/dev.yml allows. Read the note there on package registries.
# A template is for whoever installs it. To offer it to others, add a line such as   users: [alice, "%developers"]
base_image: images:debian/13

sandbox_templates:
  - name: claude
    image: "{{ base_image }}"
    profiles: [profiles/dev.yml]
    agent: claude # with ANTHROPIC_API_KEY from the shell that runs it; the guest gets only a placeholder
    # agent_auth: token # for a subscription: CLAUDE_CODE_OAUTH_TOKEN, from `claude setup-token`
    guard:
      budget: {tokens: 50000000, per: day} # for each sandbox; cached input counts, and is most of it
    home_files: # those that exist; a file that holds a key is left out
      - ~/.claude/CLAUDE.md
      - ~/.claude/settings.json
      - ~/.claude/agents
      - ~/.claude/commands
      - ~/.claude/skills

  - name: shell
    image: "{{ base_image }}"
    profiles: [profiles/dev.yml]
    home_files: [~/.inputrc]

  # The other agents: uncomment one. docs/agents.md has more on each.
  #
  # - name: codex
  #   image: "{{ base_image }}"
  #   profiles: [profiles/dev.yml]
  #   agent: codex # with CODEX_API_KEY
  #   guard: {budget: {tokens: 50000000, per: day}}
  #   home_files: [~/.codex/AGENTS.md, ~/.codex/config.toml, ~/.codex/skills]
  #
  # - name: gemini
  #   image: "{{ base_image }}"
  #   profiles: [profiles/dev.yml]
  #   agent: gemini # with GEMINI_API_KEY
  #   guard: {budget: {tokens: 50000000, per: day}}
  #   home_files: [~/.gemini/GEMINI.md, ~/.gemini/settings.json, ~/.gemini/commands]
  #
  # - name: opencode
  #   image: "{{ base_image }}"
  #   profiles: [profiles/dev.yml]
  #   agent: opencode # with ANTHROPIC_API_KEY
  #   guard: {budget: {tokens: 50000000, per: day}}
  #   home_files: [~/.config/opencode/AGENTS.md, ~/.config/opencode/opencode.json]
  #
  # - name: pi
  #   image: "{{ base_image }}"
  #   profiles: [profiles/dev.yml]
  #   agent: pi # with ANTHROPIC_API_KEY
  #   guard: {budget: {tokens: 50000000, per: day}}
  #   home_files: [~/.pi/agent/AGENTS.md, ~/.pi/agent/settings.json, ~/.pi/agent/skills]
  #
  # - name: cursor
  #   image: "{{ base_image }}"
  #   profiles: [profiles/dev.yml]
  #   agent: cursor # you log in inside the guest, which then holds a real token; no budget can be kept

# Sandboxes that the playbook itself makes and keeps, such as this one, which reaches github.com and nothing else.
#
# sandbox_instances:
#   - name: reviewer
#     image: "{{ base_image }}"
#     profiles: [profiles/github.yml]
