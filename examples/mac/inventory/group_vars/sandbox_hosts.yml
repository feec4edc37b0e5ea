---
# Incus containers, inside the VM.
sandbox_instances:
  - name: reviewer
    image: images:debian/13
    profiles: [default]
