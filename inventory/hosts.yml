---
# This machine. For a server, give its name instead and drop ansible_connection.
sandbox_hosts:
  hosts:
    localhost:
      ansible_connection: local
