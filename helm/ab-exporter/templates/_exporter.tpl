{{/*
What a pod needs to hold the exporter, in this chart or another. None of it depends on the
experiments or the settings, so changing those restarts nothing.
*/}}

{{- define "ab-exporter.container" -}}
{{- $exporter := .Values.exporter -}}
- name: ab-exporter
  image: {{ include "ab-exporter.image" . | quote }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  args: [serve, --stay-up]
  {{- /* A sidecar has no probes: were it unready, the agent would be out of service. */}}
  {{- if eq .Values.mode "standalone" }}
  readinessProbe:
    httpGet: {path: /-/ready, port: ab-metrics}
    timeoutSeconds: 5
  livenessProbe:
    httpGet: {path: /-/healthy, port: ab-metrics}
    timeoutSeconds: 5
    periodSeconds: 30
    failureThreshold: 10
  {{- else if $exporter.nativeSidecar }}
  restartPolicy: Always
  {{- end }}
  ports:
    - {name: ab-metrics, containerPort: {{ int $exporter.port }}}
  env:
    {{- include "ab-exporter.withEnv" (list (include "ab-exporter.env" .) $exporter.env) | nindent 4 }}
  resources:
    {{- toYaml $exporter.resources | nindent 4 }}
  securityContext:
    {{- /* Repeated here, because in embedded mode the pod's own context is not ours to set. */}}
    {{- $pod := include "ab-exporter.podSecurityContext" . | fromYaml }}
    {{- $user := pick $pod "runAsUser" "runAsGroup" "runAsNonRoot" "seccompProfile" }}
    {{- mergeOverwrite $user $exporter.securityContext | toYaml | nindent 4 }}
  volumeMounts:
    {{- if include "ab-exporter.hasLogs" . }}
    - {name: {{ include "ab-exporter.stateVolume" . | quote }}, mountPath: /agent-state, readOnly: true}
    {{- end }}
    - {name: ab-ledger, mountPath: /var/lib/ab-exporter}
    {{- include "ab-exporter.configMounts" . | nindent 4 }}
    {{- range include "ab-exporter.secretFiles" . | fromYamlArray }}
    - {name: ab-{{ .name }}, mountPath: /etc/ab-exporter-{{ .name }}, readOnly: true}
    {{- end }}
    {{- with $exporter.volumeMounts }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{/* Two ConfigMaps, since one could make the ab/ folder only by listing its files in the pod. */}}
{{- define "ab-exporter.configMounts" -}}
- {name: ab-settings, mountPath: /etc/ab-exporter, readOnly: true}
- {name: ab-experiments, mountPath: /etc/ab-exporter/ab, readOnly: true}
{{- end }}

{{- define "ab-exporter.volumes" -}}
{{- $name := include "ab-exporter.name" . -}}
- name: ab-settings
  configMap: {name: {{ $name }}-settings}
- name: ab-experiments
  configMap: {name: {{ $name }}-experiments}
{{- with .Values.ledger.existingClaim }}
- name: ab-ledger
  persistentVolumeClaim: {claimName: {{ quote . }}}
{{- end }}
{{- range include "ab-exporter.secretFiles" . | fromYamlArray }}
- name: ab-{{ .name }}
  secret:
    secretName: {{ quote .secret }}
    optional: true
    items:
      - {key: {{ quote .key }}, path: {{ .path }}}
{{- end }}
{{- end }}

{{- define "ab-exporter.volumeClaimTemplates" -}}
{{- $ledger := merge (deepCopy .Values.ledger) (pick .Values.state "storageClass") }}
{{- include "ab-exporter.claimTemplate" (list "ab-ledger" $ledger) }}
{{- end }}

{{/* Takes a list: the volume's name and its values. */}}
{{- define "ab-exporter.claimTemplate" -}}
{{- $volume := index . 1 -}}
{{- if not $volume.existingClaim -}}
- metadata: {name: {{ index . 0 | quote }}}
  spec:
    accessModes: [ReadWriteOnce]
    {{- with $volume.storageClass }}
    storageClassName: {{ quote . }}
    {{- end }}
    resources:
      requests: {storage: {{ quote $volume.size }}}
{{- end }}
{{- end }}

{{- define "ab-exporter.podAnnotations" -}}
{{- if eq .Values.scrape.via "annotations" -}}
prometheus.io/scrape: "true"
prometheus.io/port: "{{ int .Values.exporter.port }}"
{{- end }}
{{- end }}

{{/* The groups follow the UID, since only a new fsGroup makes the ledger writable to a new UID. */}}
{{- define "ab-exporter.podSecurityContext" -}}
{{- $groups := dict -}}
{{- with .Values.podSecurityContext.runAsUser }}{{ $groups = dict "runAsGroup" . "fsGroup" . }}{{ end -}}
{{- mergeOverwrite $groups .Values.podSecurityContext | toYaml -}}
{{- end }}
