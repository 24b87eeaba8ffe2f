{{/* At most 52 characters, as a StatefulSet needs. The alerts find our jobs by the suffix. */}}
{{- define "ab-exporter.name" -}}
{{- if contains "ab-exporter" (trunc 52 .Release.Name) -}}
{{ .Release.Name | trunc 52 | trimSuffix "-" }}
{{- else -}}
{{ .Release.Name | trunc 40 | trimSuffix "-" }}-ab-exporter
{{- end -}}
{{- end }}

{{- define "ab-exporter.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* A key of our own, so that it can join the labels of another chart's pod. */}}
{{- define "ab-exporter.podLabels" -}}
ab-exporter/name: {{ include "ab-exporter.name" . | quote }}
{{- end }}

{{/* Takes a list: the chart's scope, the object's name, and more labels. */}}
{{- define "ab-exporter.metadata" -}}
{{- $ := index . 0 -}}
name: {{ index . 1 | quote }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- $ours := dict
    "app.kubernetes.io/name" "ab-exporter"
    "app.kubernetes.io/instance" $.Release.Name
    "app.kubernetes.io/version" $.Chart.AppVersion
    "app.kubernetes.io/managed-by" $.Release.Service }}
  {{- mergeOverwrite $ours (index . 2) | toYaml | nindent 2 }}
{{- end }}
