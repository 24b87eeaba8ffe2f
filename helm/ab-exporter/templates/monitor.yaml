{{- $kind := get (dict "podMonitor" "PodMonitor" "serviceMonitor" "ServiceMonitor") .Values.scrape.via }}
{{- if $kind }}
apiVersion: monitoring.coreos.com/v1
kind: {{ $kind }}
metadata:
  {{- include "ab-exporter.metadata" (list . (include "ab-exporter.name" .) .Values.scrape.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "ab-exporter.podLabels" . | nindent 6 }}
  {{ eq $kind "PodMonitor" | ternary "podMetricsEndpoints" "endpoints" }}:
    - port: ab-metrics
      interval: {{ .Values.scrape.interval }}
      relabelings:
        {{- /* A replica's series then outlive its address, and increase() spans a restart. */}}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_name], targetLabel: instance}
{{- end }}
