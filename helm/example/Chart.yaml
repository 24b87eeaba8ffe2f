apiVersion: v2
name: weather-agent
description: An agent's own chart, with the exporter added through its named templates
version: 0.2.0
dependencies:
  - name: ab-exporter
    version: ">=0.2.0"
    repository: file://../ab-exporter
