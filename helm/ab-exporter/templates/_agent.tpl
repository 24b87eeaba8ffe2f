{{- define "ab-exporter.agentContainer" -}}
{{- $agent := .Values.agent -}}
{{- $state := .Values.state -}}
- name: agent
  {{- if $agent.image }}
  {{- omit $agent "env" "service" "volumeMounts" | toYaml | nindent 2 }}
  env:
    {{- include "ab-exporter.withEnv" (list (include "ab-exporter.agentEnv" .) $agent.env) | nindent 4 }}
  {{- else }}
  image: {{ include "ab-exporter.image" . | quote }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  args:
    - demo
    - {{ print "--agent-only=/agent-state/" $state.agentSdkRoot | clean | quote }}
    - --config=/etc/ab-exporter
  resources:
    {{- toYaml .Values.exporter.resources | nindent 4 }}
  securityContext:
    {{- toYaml .Values.exporter.securityContext | nindent 4 }}
  {{- end }}
  {{- if or (include "ab-exporter.hasLogs" .) $agent.volumeMounts }}
  volumeMounts:
    {{- if include "ab-exporter.hasLogs" . }}
    - name: {{ include "ab-exporter.stateVolume" . | quote }}
      mountPath: {{ empty $agent.image | ternary "/agent-state" $state.mountPath | quote }}
    {{- end }}
    {{- if not $agent.image }}
    {{- include "ab-exporter.configMounts" . | nindent 4 }}
    {{- end }}
    {{- with $agent.volumeMounts }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- end }}
{{- end }}

{{/* Not empty when there are logs to read, and so a state volume. */}}
{{- define "ab-exporter.hasLogs" -}}
{{- if or .Values.state.agentSdkRoot .Values.state.openhandsRoot }}true{{ end -}}
{{- end }}

{{/* Not empty when this release runs the simulated agent. */}}
{{- define "ab-exporter.isSimulated" -}}
{{- if and (eq .Values.mode "sidecar") (not .Values.agent.image) }}true{{ end -}}
{{- end }}

{{/* Made-up sessions stay off the claim, which a real agent may get at the next upgrade. */}}
{{- define "ab-exporter.stateVolume" -}}
{{ if include "ab-exporter.isSimulated" . }}ab-simulated{{ else }}{{ .Values.state.volumeName }}{{ end }}
{{- end }}
