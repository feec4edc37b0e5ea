---
apiVersion: agentctl.dev/v1
kind: Profile
metadata:
  name: bad
spec:
  network:
    alow:
      - domain: files.lab.test
