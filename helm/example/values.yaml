image: example.com/weather-agent:1.10
replicas: 2

ab-exporter:
  mode: embedded
  state:
    volumeName: agent-state
  podSecurityContext:
    runAsUser: 1000  # the agent's
  auth:
    token: {secret: ab-token}
  experiments:
    concise-weather:
      control: stable
      variants:
        stable: {label: Baseline}
        short: {label: Short replies, instructions: Answer in one paragraph.}
      split: {by: session_hash}
