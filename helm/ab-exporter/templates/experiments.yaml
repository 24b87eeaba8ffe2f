{{- $files := .Values.experimentFiles | default dict | deepCopy }}
{{- range $name, $experiment := .Values.experiments }}
{{- /* JSON quotes all text. toYaml leaves `=` and `<<` bare, which YAML gives a meaning. */}}
{{- $_ := set $files (print $name ".yaml") (print (toPrettyJson $experiment) "\n") }}
{{- end }}
{{- if and (not $files) (include "ab-exporter.isSimulated" .) }}
{{- $files = dict "simulated.yaml" (.Files.Get "files/simulated.yaml") }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "ab-exporter.metadata" (list . (print (include "ab-exporter.name" .) "-experiments") dict) | nindent 2 }}
{{- /* As JSON, since toYaml would trim the end of the last file. */}}
data: {{ toPrettyJson $files | indent 2 | trim }}
