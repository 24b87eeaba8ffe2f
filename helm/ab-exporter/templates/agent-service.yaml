{{- $service := .Values.agent.service }}
{{- if and .Values.agent.image .Values.agent.ports $service.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- $name := $service.name | default (print (include "ab-exporter.name" .) "-agent") }}
  {{- include "ab-exporter.metadata" (list . $name dict) | nindent 2 }}
  annotations:
    {{- toYaml $service.annotations | nindent 4 }}
spec:
  type: {{ $service.type }}
  selector:
    {{- include "ab-exporter.podLabels" . | nindent 4 }}
  ports:
    {{- range .Values.agent.ports }}
    - name: {{ quote .name }}
      port: {{ int .containerPort }}
      protocol: {{ .protocol | default "TCP" }}
    {{- end }}
{{- end }}
