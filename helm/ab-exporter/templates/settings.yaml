apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "ab-exporter.metadata" (list . (print (include "ab-exporter.name" .) "-settings") dict) | nindent 2 }}
data:
  exporter.yaml: {{ toYaml .Values.settings | toJson }}
