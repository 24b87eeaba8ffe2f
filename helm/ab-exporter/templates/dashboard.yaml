{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "ab-exporter.metadata" (list . (print (include "ab-exporter.name" .) "-dashboard") .Values.dashboard.labels) | nindent 2 }}
  annotations:
    {{- toYaml .Values.dashboard.annotations | nindent 4 }}
data:
  ab-exporter.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
