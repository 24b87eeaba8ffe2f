{{/* Variables and not flags, so that `kubectl exec … ab-exporter report` needs no arguments. */}}
{{- define "ab-exporter.env" -}}
- {name: AB_EXPORTER_CONFIG, value: /etc/ab-exporter}
- name: AB_EXPORTER_DATA_DIR
  value: /var/lib/ab-exporter{{ if include "ab-exporter.isSimulated" . }}/simulated{{ end }}
- {name: AB_EXPORTER_LISTEN, value: "{{ .Values.exporter.host }}:{{ int .Values.exporter.port }}"}
{{- with .Values.state.agentSdkRoot }}
- {name: AB_EXPORTER_STATE_ROOT, value: {{ print "/agent-state/" . | clean | quote }}}
{{- end }}
{{- with .Values.state.openhandsRoot }}
- {name: AB_EXPORTER_OPENHANDS_ROOT, value: {{ print "/agent-state/" . | clean | quote }}}
{{- end }}
{{- if .Values.traces.enabled }}
- {name: AB_EXPORTER_TRACES, value: "true"}
{{- end }}
{{- range include "ab-exporter.secretFiles" . | fromYamlArray }}
- {name: {{ .variable }}, value: /etc/ab-exporter-{{ .name }}/{{ .path }}}
{{- end }}
{{- include "ab-exporter.secretEnv" (list "AB_EXPORTER_TOKEN" .Values.auth.token) }}
{{- /* The one writable folder, for SQLite's temporary files. */}}
- {name: TMPDIR, value: /var/lib/ab-exporter}
{{- with .Values.otlp }}
{{- if .endpoint }}
- name: POD_NAME
  valueFrom: {fieldRef: {fieldPath: metadata.name}}
- name: OTEL_RESOURCE_ATTRIBUTES
  value: service.namespace={{ $.Release.Namespace }},service.instance.id=$(POD_NAME)
- {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ quote .endpoint }}}
- {name: OTEL_EXPORTER_OTLP_PROTOCOL, value: {{ .protocol }}}
{{- include "ab-exporter.secretEnv" (list "OTEL_EXPORTER_OTLP_HEADERS" .headers) }}
{{- end }}
{{- end }}
{{- end }}

{{/* What the agent's container needs in order to enroll sessions, and to send traces. */}}
{{- define "ab-exporter.agentEnv" -}}
- {name: AB_EXPORTER_URL, value: "http://127.0.0.1:{{ int .Values.exporter.port }}"}
{{- include "ab-exporter.secretEnv" (list "AB_EXPORTER_TOKEN" .Values.auth.token) }}
{{- if and .Values.traces.enabled .Values.traces.agentVariables }}
- {name: OTEL_EXPORTER_OTLP_TRACES_ENDPOINT, value: "http://127.0.0.1:{{ int .Values.exporter.port }}/v1/traces"}
- {name: OTEL_EXPORTER_OTLP_TRACES_PROTOCOL, value: http/protobuf}
{{- if .Values.auth.token.secret }}
- {name: OTEL_EXPORTER_OTLP_TRACES_HEADERS, value: "X-API-Key=$(AB_EXPORTER_TOKEN)"}
{{- end }}
{{- /* By default, a caller that does not sample its own trace would hide the turn. */}}
- {name: OTEL_TRACES_SAMPLER, value: always_on}
{{- end }}
{{- end }}

{{/* The Secrets that are mounted as files, so that a change to one needs no restart. */}}
{{- define "ab-exporter.secretFiles" -}}
{{- $files := dict
  "tokensFile" (dict "name" "tokens" "path" "tokens.yaml" "variable" "AB_EXPORTER_TOKENS_FILE")
  "prometheusToken" (dict "name" "prometheus-token" "path" "token" "variable" "AB_EXPORTER_PROMETHEUS_TOKEN_FILE")
  "prometheusHeaders" (dict "name" "prometheus-headers" "path" "headers" "variable" "AB_EXPORTER_PROMETHEUS_HEADERS_FILE")
-}}
{{- $mounted := list -}}
{{- range $value, $file := $files -}}
{{- $source := get $.Values.auth $value | default dict -}}
{{- if $source.secret }}{{ $mounted = append $mounted (merge $file $source) }}{{ end -}}
{{- end -}}
{{- toYaml $mounted -}}
{{- end }}

{{/* Takes a list: a name and a {secret, key}. Optional, or a missing Secret would hold up the agent. */}}
{{- define "ab-exporter.secretEnv" -}}
{{- $source := index . 1 -}}
{{- if $source.secret }}
- name: {{ index . 0 }}
  valueFrom:
    secretKeyRef: {name: {{ quote $source.secret }}, key: {{ quote $source.key }}, optional: true}
{{- end }}
{{- end }}

{{/* Takes a list: our variables as YAML, and the user's, which replace ours of the same name. */}}
{{- define "ab-exporter.withEnv" -}}
{{- $theirs := index . 1 | default list -}}
{{- $taken := dict -}}
{{- range $theirs }}{{ $_ := set $taken .name true }}{{ end -}}
{{- $ours := list -}}
{{- range index . 0 | fromYamlArray -}}
{{- if not (hasKey $taken .name) }}{{ $ours = append $ours . }}{{ end -}}
{{- end -}}
{{- concat $ours $theirs | toYaml -}}
{{- end }}
