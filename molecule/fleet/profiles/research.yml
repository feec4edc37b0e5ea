---
apiVersion: agentctl.dev/v1
kind: Profile
metadata:
  name: research
  description: What only the group research may reach.
spec:
  network:
    allow:
      - domain: other.lab.test
        ports: [443]
