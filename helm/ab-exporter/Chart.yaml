apiVersion: v2
name: ab-exporter
description: A/B tests for live AI agents that say whether a change should ship
type: application
version: 0.1.0
appVersion: "0.1.0"
