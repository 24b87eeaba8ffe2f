{{- /* Renders nothing. Checks the names in experiments, which the schema cannot relate. */}}
{{- $taken := dict }}
{{- range $file, $_ := .Values.experimentFiles }}
  {{- $_ := set $taken (trimSuffix (ext $file) $file) (print "experimentFiles' " $file) }}
{{- end }}

{{- range $name, $experiment := .Values.experiments }}
  {{- $names := list $name $experiment.name | compact }}
  {{- range $names }}
    {{- with get $taken . }}
      {{- fail (printf "experiments.%s and %s have one name: rename or remove one" $name .) }}
    {{- end }}
  {{- end }}
  {{- range $names }}{{ $_ := set $taken . (print "experiments." $name) }}{{ end }}
  {{- $variants := $experiment.variants | default dict }}
  {{- $derive := $experiment.derive | default dict }}

  {{- /* Helm has already made true of `on` and 1.1 of `1.10`, so such a name cannot be trusted. */}}
  {{- $keys := concat (list $name) (keys $variants) (keys $derive) }}
  {{- range $variants }}{{ $keys = concat $keys (keys (.tags | default dict)) }}{{ end }}
  {{- range $keys }}
    {{- if regexMatch `^(true|false|-?[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?)$` . }}
      {{- fail (printf "experiments.%s: Helm rewrites names such as on, no, y and 1.10, and %q may be one: put it in quotes, or pass the experiment as text in experimentFiles if it is a number, true or false" $name .) }}
    {{- end }}
  {{- end }}

  {{- /* The innermost split is the one that names variants. Templates have no `while`. */}}
  {{- $split := $experiment.split | default dict }}
  {{- range until 20 }}{{ $split = $split.then | default $split }}{{ end }}
  {{- $weights := $split.weights | default dict }}
  {{- range list $experiment.control $experiment.force $split.variant | compact | concat (keys $weights) }}
    {{- if not (hasKey $variants .) }}
      {{- fail (printf "experiments.%s: %q is not one of its variants: %s" $name . (keys $variants | sortAlpha | join ", ")) }}
    {{- end }}
  {{- end }}
  {{- $heaviest := 0.0 }}
  {{- range $key, $_ := $variants }}{{ $heaviest = maxf $heaviest (dig $key 1 $weights) }}{{ end }}
  {{- if and $weights (not $heaviest) }}
    {{- fail (printf "experiments.%s: give at least one variant a positive weight" $name) }}
  {{- end }}
  {{- range $experiment.metrics }}
    {{- if and (hasPrefix "custom." .) (not (hasKey $derive (trimPrefix "custom." .))) }}
      {{- fail (printf "experiments.%s: metrics has %q, but derive has no rule of that name" $name .) }}
    {{- end }}
  {{- end }}
  {{- if and $experiment.since $experiment.until (lt (toString $experiment.until) (toString $experiment.since)) }}
    {{- fail (printf "experiments.%s: until must not be before since" $name) }}
  {{- end }}
{{- end }}

{{- /* Replicas that each went by their own sessions would stop apart, and falsely more often. */}}
{{- $hasPrometheus := (.Values.settings | default dict).prometheus }}
{{- range .Values.exporter.env }}
  {{- $hasPrometheus = or $hasPrometheus (eq .name "AB_EXPORTER_PROMETHEUS") }}
{{- end }}
{{- if and (gt (int .Values.replicas) 1) (not $hasPrometheus) }}
  {{- $advice := "has auto_stop, and several replicas can only stop together through Prometheus: set settings.prometheus to its URL" }}
  {{- range $name, $experiment := .Values.experiments }}
    {{- if ($experiment.decision | default dict).auto_stop }}
      {{- fail (printf "experiments.%s %s" $name $advice) }}
    {{- end }}
  {{- end }}
  {{- range $file, $text := .Values.experimentFiles }}
    {{- if regexMatch `(?im)^[^#\n]*\bauto_stop["']?\s*[:=]\s*["']?(true|yes|on|1)\b` $text }}
      {{- fail (printf "experimentFiles' %s %s" $file $advice) }}
    {{- end }}
  {{- end }}
{{- end }}
