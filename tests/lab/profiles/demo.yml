---
apiVersion: agentctl.dev/v1
kind: Profile
metadata:
  name: demo
  description: The lab's file server and its CDN, and nothing else.
spec:
  network:
    allow:
      - domain: files.lab.test
        ports: [22, 80, 443]
      - domain: "*.cdn.lab.test"
        ports: [443]
