apiVersion: v1
kind: Service
metadata:
  {{- $labels := include "ab-exporter.podLabels" . | fromYaml }}
  {{- include "ab-exporter.metadata" (list . (include "ab-exporter.name" .) $labels) | nindent 2 }}
spec:
  clusterIP: None
  {{- /* So that scraping goes on while the agent is not ready. */}}
  publishNotReadyAddresses: true
  selector:
    {{- include "ab-exporter.podLabels" . | nindent 4 }}
  ports:
    {{- /* By number: older clusters do not find the named port of a native sidecar. */}}
    - {name: ab-metrics, port: {{ int .Values.exporter.port }}}
