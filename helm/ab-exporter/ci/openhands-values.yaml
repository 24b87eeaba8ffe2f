# An OpenHands agent server. Its files have mode 0600, so the exporter needs its UID.
agent:
  image: example.com/openhands-agent-server:1.58.2
  ports:
    - {name: http, containerPort: 8000}
  env:
    - {name: OH_CONVERSATIONS_PATH, value: /workspace/conversations}
    # Without a key, whoever reaches the Service can run commands in the pod.
    - name: OH_SESSION_API_KEYS_0
      valueFrom:
        secretKeyRef: {name: openhands, key: session-api-key}
podSecurityContext:
  runAsUser: 10001
state:
  mountPath: /workspace
  agentSdkRoot: ""
  openhandsRoot: conversations
experimentFiles:
  review-plugin.json: |
    {
      "experiment_id": "review-plugin",
      "variants": [
        {"name": "stable", "weight": 80, "plugins": [{"source": "github:example/review", "ref": "v1"}]},
        {"name": "next", "weight": 20, "plugins": [{"source": "github:example/review", "ref": "v2"}]}
      ]
    }
