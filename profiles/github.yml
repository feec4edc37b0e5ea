---
apiVersion: agentctl.dev/v1
kind: Profile
metadata:
  name: github
spec:
  network:
    allow:
      - domain: github.com
        ports: [22, 443]
  resources:
    memory: 2GiB
  packages: [git, curl, ca-certificates]
