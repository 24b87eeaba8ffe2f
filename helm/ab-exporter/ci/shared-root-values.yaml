# One exporter for a root that several agent pods write to.
mode: standalone
state:
  existingClaim: shared-state
  agentSdkRoot: agents/weather
standalone:
  readWriteMany: true
ledger:
  existingClaim: weather-ledger
