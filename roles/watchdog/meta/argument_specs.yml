---
argument_specs:
  main:
    short_description: Run the watchdog, and start sandboxes at boot
    description:
      - Needs the role C(airlock.sandbox.guard), which installs the code.
      - Restarts the daemons that run older code or units. Guests keep running, and their open connections are reset.
    author: The Airlock maintainers
    examples: |
      - name: Run the watchdog
        ansible.builtin.import_role:
          name: airlock.sandbox.watchdog
    options: {}
