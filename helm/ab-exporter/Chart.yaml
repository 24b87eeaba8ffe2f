apiVersion: v2
name: ab-exporter
description: Per-arm metrics for A/B experiments on live AI agents, for Prometheus and OTLP
type: application
version: 0.1.0
appVersion: "0.1.0"
