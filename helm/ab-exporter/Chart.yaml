apiVersion: v2
name: ab-exporter
description: A/B tests for live AI agents that say whether a change should ship
type: application
version: 0.2.0
appVersion: "0.2.0"
