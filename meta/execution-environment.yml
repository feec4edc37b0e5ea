---
# Of Python packages the collection needs only PyYAML, which ansible-core brings.
version: 1
dependencies:
  system: meta/ee-bindep.txt
