---
apiVersion: agentctl.dev/v1
kind: Profile
metadata:
  name: fleet
  description: What every sandbox of the fleet may reach.
spec:
  network:
    allow:
      - domain: files.lab.test
        ports: [443, 2525]
