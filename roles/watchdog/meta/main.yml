---
galaxy_info:
  author: The Airlock maintainers
  description: Runs the watchdog, and starts sandboxes at boot.
  license: Apache-2.0
  min_ansible_version: "2.18"
  platforms:
    - name: Debian
      versions: [bookworm, trixie]
    - name: Ubuntu
      versions: [noble]
