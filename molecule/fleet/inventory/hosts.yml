---
sandbox_hosts:
  children:
    research:
      hosts:
        host11:
          ansible_host: 203.0.113.111
    support:
      hosts:
        host12:
          ansible_host: 203.0.113.112
