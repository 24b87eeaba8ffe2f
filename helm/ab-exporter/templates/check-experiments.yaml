{{- /* Renders nothing. Checks the names in experiments, which the schema cannot relate. */}}
{{- $stems := dict }}
{{- range $file, $_ := .Values.experimentFiles }}
  {{- $_ := set $stems (trimSuffix (ext $file) $file) $file }}
{{- end }}

{{- range $name, $experiment := .Values.experiments }}
  {{- with get $stems $name }}
    {{- fail (printf "experiments.%s and experimentFiles' %s have one name: rename or remove one" $name .) }}
  {{- end }}
  {{- $variants := $experiment.variants | default dict }}

  {{- /* Helm has already made true of `on` and 1.1 of `1.10`, so such a name cannot be trusted. */}}
  {{- range concat (list $name) (keys $variants) (keys ($experiment.derive | default dict)) }}
    {{- if regexMatch `^(true|false|-?[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?)$` . }}
      {{- fail (printf "experiments.%s: Helm rewrites names such as on, no, y and 1.10, and %q may be one: put it in quotes, or pass the experiment as text in experimentFiles if it is a number, true or false" $name .) }}
    {{- end }}
  {{- end }}

  {{- /* The innermost split is the one that names variants. Templates have no `while`. */}}
  {{- $split := $experiment.split | default dict }}
  {{- range until 20 }}{{ $split = $split.then | default $split }}{{ end }}
  {{- $weights := $split.weights | default dict }}
  {{- range list $experiment.control $split.variant | compact | concat (keys $weights) }}
    {{- if not (hasKey $variants .) }}
      {{- fail (printf "experiments.%s: %q is not one of its variants: %s" $name . (keys $variants | sortAlpha | join ", ")) }}
    {{- end }}
  {{- end }}
  {{- $heaviest := 0.0 }}
  {{- range $key, $_ := $variants }}{{ $heaviest = maxf $heaviest (dig $key 1 $weights) }}{{ end }}
  {{- if and $weights (not $heaviest) }}
    {{- fail (printf "experiments.%s: give at least one variant a positive weight" $name) }}
  {{- end }}
  {{- if and $experiment.since $experiment.until (lt (toString $experiment.until) (toString $experiment.since)) }}
    {{- fail (printf "experiments.%s: until must not be before since" $name) }}
  {{- end }}
{{- end }}
