# Pushes over OTLP and is not scraped, as a plain container for Kubernetes before 1.29.
agent:
  image: example.com/weather-agent:1.10
exporter:
  nativeSidecar: false
otlp:
  endpoint: http://collector.monitoring:4318
  headers: {secret: otlp-headers}
scrape:
  via: none
settings:
  linger_seconds: 0
  prometheus: http://mimir.monitoring:8080/prometheus
auth:
  prometheusToken: {secret: mimir}
  prometheusHeaders: {secret: mimir}
