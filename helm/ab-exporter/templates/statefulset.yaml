{{- if ne .Values.mode "embedded" }}
{{- $name := include "ab-exporter.name" . }}
{{- $isSidecar := eq .Values.mode "sidecar" }}
{{- $hasLogs := include "ab-exporter.hasLogs" . }}
{{- $isNative := and $isSidecar .Values.exporter.nativeSidecar }}
{{- /* In standalone mode too: a StatefulSet starts a pod only once the one before it is gone. */}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "ab-exporter.metadata" (list . $name dict) | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "ab-exporter.podLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "ab-exporter.podLabels" . | nindent 8 }}
        {{- $usual := dict "app.kubernetes.io/name" "ab-exporter" "app.kubernetes.io/instance" .Release.Name }}
        {{- mergeOverwrite $usual (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- $annotations := include "ab-exporter.podAnnotations" . | fromYaml }}
        {{- mergeOverwrite $annotations (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: {{ .Values.automountServiceAccountToken }}
      terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
      securityContext:
        {{- include "ab-exporter.podSecurityContext" . | nindent 8 }}
      {{- range $key := list "serviceAccountName" "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "topologySpreadConstraints" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- $affinity := .Values.affinity | default dict | deepCopy }}
      {{- if and $hasLogs (not (or $isSidecar .Values.standalone.readWriteMany)) }}
      {{- $required := "requiredDuringSchedulingIgnoredDuringExecution" }}
      {{- $besideAgent := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" .Values.standalone.agentLabels) }}
      {{- $terms := append (dig "podAffinity" $required list $affinity) $besideAgent }}
      {{- $affinity = mergeOverwrite $affinity (dict "podAffinity" (dict $required $terms)) }}
      {{- end }}
      {{- with $affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if $isNative }}
      initContainers:
        {{- include "ab-exporter.container" . | nindent 8 }}
      {{- end }}
      containers:
        {{- if $isSidecar }}
        {{- include "ab-exporter.agentContainer" . | nindent 8 }}
        {{- end }}
        {{- if not $isNative }}
        {{- include "ab-exporter.container" . | nindent 8 }}
        {{- end }}
      volumes:
        {{- include "ab-exporter.volumes" . | nindent 8 }}
        {{- if include "ab-exporter.isSimulated" . }}
        - {name: ab-simulated, emptyDir: {sizeLimit: 1Gi}}
        {{- end }}
        {{- with .Values.state.existingClaim }}
        - name: {{ quote $.Values.state.volumeName }}
          {{- /* A read-only claim also keeps our fsGroup from changing the agent's files. */}}
          persistentVolumeClaim: {claimName: {{ quote . }}, readOnly: {{ not $isSidecar }}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  {{- if or (and $hasLogs (not .Values.state.existingClaim)) (not .Values.ledger.existingClaim) }}
  volumeClaimTemplates:
    {{- include "ab-exporter.volumeClaimTemplates" . | nindent 4 }}
    {{- if $hasLogs }}
    {{- include "ab-exporter.claimTemplate" (list .Values.state.volumeName .Values.state) | nindent 4 }}
    {{- end }}
  {{- end }}
{{- end }}
