---
# The profile of the shipped templates: the usual tools, and the package registries.
apiVersion: agentctl.dev/v1
kind: Profile
metadata:
  name: dev
spec:
  network:
    # These let apt, pip and npm install. They are also a way out: with a token of its own, an agent that has been
    # misled can publish your code to a registry. For code that must not leak, remove them, and install what the
    # project needs with `packages` below or the template's `setup`.
    # `github` would add cloning, and with it pushing to anyone's repository. `airlock presets` lists the others.
    allowPresets: [apt, pypi, npm]
  resources:
    cpuCores: 2
    memory: 4GiB
  # For dependencies that compile as they install, add build-essential and python3-dev.
  packages:
    - ca-certificates
    - curl
    - git
    - git-lfs
    - jq
    - less
    - make
    - nodejs
    - npm
    - procps
    - python3
    - python3-pip
    - python3-venv
    - ripgrep
    - unzip
