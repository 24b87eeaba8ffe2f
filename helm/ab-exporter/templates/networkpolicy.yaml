{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "ab-exporter.metadata" (list . (include "ab-exporter.name" .) dict) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "ab-exporter.podLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: {{ int .Values.exporter.port }}
      from:
        {{- toYaml .Values.networkPolicy.exporterFrom | nindent 8 }}
    {{- /* A policy closes the whole pod, so the agent's ports must be opened again. */}}
    {{- if and .Values.agent.image .Values.agent.ports }}
    - ports:
        {{- range .Values.agent.ports }}
        - {port: {{ int .containerPort }}, protocol: {{ .protocol | default "TCP" }}}
        {{- end }}
      {{- with .Values.networkPolicy.agentFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
