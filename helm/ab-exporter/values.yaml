# sidecar:    a StatefulSet of your agent, with the exporter in each pod.
# standalone: one exporter pod that reads the claim of an agent that is already installed.
# embedded:   no pod. Your own chart includes this one's named templates.
mode: sidecar

image:
  # None is published. Build the Dockerfile, and push it where your cluster can pull it.
  repository: ab-exporter
  tag: ""  # the chart's appVersion, unless set
  pullPolicy: IfNotPresent
imagePullSecrets: []

# By name, with the keys of an experiment file. Helm sorts keys, so `control` is required.
experiments: {}
#  concise-weather:
#    control: baseline
#    variants:
#      baseline: {label: Baseline}
#      short: {label: Short replies}
#    split: {by: session_hash, holdout: 0.1}
#    decision: {goal: costUsdPerSession}

# Whole .yaml, .py or .json files by file name, passed on exactly as they are.
experimentFiles: {}

# The keys of exporter.yaml, less those that the chart sets: the roots, `traces`, `data_dir`,
# `tokens_file`, `listen` and `stay_up`.
settings:
  linger_seconds: 20  # a little over the scrape interval

# The agent's container, in sidecar mode. Other keys: command, args, workingDir, env, envFrom,
# resources, volumeMounts, lifecycle, imagePullPolicy and the three probes.
agent:
  image: ""  # a simulated agent runs, unless set
  ports:
    - {name: http, containerPort: 3000}
  securityContext:
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}
  service:
    enabled: true
    name: ""  # <release>-ab-exporter-agent, unless set
    type: ClusterIP
    annotations: {}
replicas: 1

# Take the agent's OpenTelemetry traces. It needs a token, from `auth`.
traces:
  enabled: false
  # Point the agent's OTEL_* variables at the exporter. false if it already sends traces elsewhere.
  agentVariables: true

# The volume that holds the agent's logs. With both roots "", there is none.
state:
  # Folders within the volume. "" turns a source off.
  agentSdkRoot: "."
  openhandsRoot: ""
  mountPath: /var/lib/agent-sdk  # in the agent's container
  existingClaim: ""  # a new claim for each replica, unless set
  size: 10Gi
  storageClass: ""
  volumeName: state  # in embedded mode, what your pod calls it

# The exporter's own volume. It holds the totals, and the enrollments, outcomes and traced turns,
# which no log can give back.
ledger:
  existingClaim: ""
  size: 1Gi
  storageClass: ""  # state.storageClass, unless set

standalone:
  # The labels of the agent's pod. A ReadWriteOnce volume can be shared only on that pod's node.
  agentLabels: {}
  readWriteMany: false  # true if any node can mount the claim

exporter:
  nativeSidecar: true  # false on Kubernetes before 1.29
  host: 0.0.0.0  # "[::]" on an IPv6 cluster
  port: 19464
  env: []
  volumeMounts: []
  # Measured at 100,000 sessions: idle, 10m and 85 MB; each 1,000 events a second add about 15m.
  resources:
    requests: {cpu: 25m, memory: 128Mi}
    limits: {memory: 512Mi}
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}

# Secrets that you create.
auth:
  token: {secret: "", key: token}  # sees every session; the agent's container gets it too
  tokensFile: {secret: "", key: tokens.yaml}
  # For settings.prometheus: a bearer token, and name=value headers such as X-Scope-OrgID.
  prometheusToken: {secret: "", key: token}
  prometheusHeaders: {secret: "", key: headers}

otlp:
  endpoint: ""  # off, unless set
  protocol: http/protobuf
  headers: {secret: "", key: headers}

scrape:
  # annotations, podMonitor, serviceMonitor or none. One only, so nothing is counted twice.
  via: annotations
  interval: 15s  # of a monitor
  labels: {}  # those by which your Prometheus selects monitors

# A PrometheusRule. It covers every exporter that Prometheus sees, so one release needs it.
alerts:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar. One release needs it.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

networkPolicy:
  enabled: false
  exporterFrom: []  # the peers that may reach the exporter's port
  agentFrom: []  # and agent.ports; anyone, unless set

podSecurityContext:
  # The agent's UID. The exporter runs as it too, so that it can read private files.
  # runAsGroup and fsGroup are the same number, unless set.
  runAsUser: 10001
  runAsNonRoot: true
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
serviceAccountName: ""
automountServiceAccountToken: false
terminationGracePeriodSeconds: 60  # for the agent to stop, and then the exporter
podLabels: {}
podAnnotations: {}
extraVolumes: []
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""
