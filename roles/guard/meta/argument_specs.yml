---
argument_specs:
  main:
    short_description: Install Guard and the airlock command
    description:
      - Installs nftables and dnsmasq, the host code in a venv under C(/opt/airlock), and Guard's systemd units.
      - Nothing runs until a sandbox starts. The host's own firewall is left alone.
    author: The Airlock maintainers
    examples: |
      - name: Install Guard
        ansible.builtin.import_role:
          name: airlock.sandbox.guard
    options: {}
