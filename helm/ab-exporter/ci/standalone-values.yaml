# Beside an installed agent whose claim is ReadWriteOnce.
mode: standalone
state:
  existingClaim: weather-agent-state
standalone:
  agentLabels: {app.kubernetes.io/name: weather-agent}
