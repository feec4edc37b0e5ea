---
version: 0.1
storage:
  filesystem: {rootdirectory: /var/lib/docker-registry}
http: {addr: "127.0.0.1:5000", relativeurls: true}
