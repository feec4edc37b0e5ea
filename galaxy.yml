---
namespace: airlock
name: sandbox
version: 0.1.0
description: Sandboxes for AI agents that reach only what their policy names.
readme: README.md
# Galaxy requires one. Put in the address of your own copy before you publish it.
repository: https://example.com/airlock.git
authors:
  - The Airlock maintainers
license:
  - Apache-2.0
tags:
  - security
  - linux
  - infrastructure
build_ignore:
  - .*
  - airlock-report.html
  - ansible.cfg
  - benchmarks
  - collections
  - context
  - execution-environment.yml
  - Makefile
  - molecule
  - pyproject.toml
  - requirements
  - site.yml
  - tests
