---
galaxy_info:
  author: The Airlock maintainers
  description: Installs Lima and QEMU, and makes images known to them.
  license: Apache-2.0
  min_ansible_version: "2.18"
  platforms:
    - name: Debian
      versions: [bookworm, trixie]
    - name: Ubuntu
      versions: [noble]
