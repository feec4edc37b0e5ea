---
# What the lab's hosts and the world have in common.
config:
  security.nesting: "true"
  boot.autostart: "false"
devices:
  root: {type: disk, path: /, pool: lab}
  eth0: {type: nic, name: eth0, nictype: bridged, parent: lab0}
