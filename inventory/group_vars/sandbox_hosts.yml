---
sandbox_instances:
  - name: reviewer
    image: images:debian/13
    profiles: [profiles/github.yml]
