---
# An image for AWX that holds this checkout's collection: ansible-builder build --tag airlock-ee
version: 3
images:
  base_image:
    name: quay.io/centos/centos:stream9
dependencies:
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core>=2.18
  ansible_runner:
    package_pip: ansible-runner
  galaxy:
    collections:
      - {name: ./airlock, type: dir}
additional_build_files:
  - {src: galaxy.yml, dest: airlock}
  - {src: LICENSE, dest: airlock}
  - {src: README.md, dest: airlock}
  - {src: meta, dest: airlock/meta}
  - {src: playbooks, dest: airlock/playbooks}
  - {src: plugins, dest: airlock/plugins}
  - {src: roles, dest: airlock/roles}
  - {src: src, dest: airlock/src}
