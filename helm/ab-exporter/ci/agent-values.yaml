# Three replicas of an agent that enrolls its sessions through its sidecar.
replicas: 3
agent:
  image: example.com/weather-agent:1.10
  command: [node, server.js]
  env:
    - {name: LOG_LEVEL, value: info}
  resources:
    requests: {cpu: 500m, memory: 1Gi}
  readinessProbe:
    tcpSocket: {port: http}
  volumeMounts:
    - {name: scratch, mountPath: /tmp}
  service: {name: weather-agent}
extraVolumes:
  - {name: scratch, emptyDir: {}}
podSecurityContext: {runAsUser: 1000}

experiments:
  concise-weather:
    control: stable
    since: 2026-03-01
    variants:
      stable: {label: Baseline}
      short: {label: Short replies, instructions: Answer in one paragraph.}
    split: {by: session_hash, weights: {stable: 9, short: 1}}
    derive:
      searches: {event: action.result, where: {data.toolName: search}}
experimentFiles:
  reasoning.py: |
    from exporter import define_ab

    experiment = define_ab(
        variants={"off": {}, "on": {}},
        derive={"errors": lambda event: 1 if event.data.get("isError") else None},
    )
settings:
  max_line_bytes: 134217728

auth:
  token: {secret: ab-token}
  tokensFile: {secret: ab-tokens}
scrape:
  via: serviceMonitor
networkPolicy:
  enabled: true
  exporterFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
