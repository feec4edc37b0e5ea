---
apiVersion: agentctl.dev/v1
kind: Profile
metadata:
  name: preview
  description: Publishes a development server.
spec:
  network:
    ports: ["18080:8080"]
