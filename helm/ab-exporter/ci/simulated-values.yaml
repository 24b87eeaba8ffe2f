# The simulated agent, with the dashboard and the alerts, under the Prometheus Operator.
scrape:
  via: podMonitor
  labels: {release: monitoring}
alerts:
  enabled: true
  labels: {release: monitoring}
dashboard:
  enabled: true
