{{- /* Renders nothing. Refuses combinations of values that the schema cannot explain. */}}
{{- $v := .Values }}
{{- $hasLogs := include "ab-exporter.hasLogs" . }}
{{- $isMany := gt (int $v.replicas) 1 }}

{{- if eq $v.mode "standalone" }}
  {{- if and $hasLogs (not $v.state.existingClaim) }}
    {{- fail "standalone mode reads the agent's volume: set state.existingClaim to its claim" }}
  {{- else if $isMany }}
    {{- fail "each standalone replica would count every turn again: set replicas to 1" }}
  {{- else if and $hasLogs (not (or $v.standalone.agentLabels $v.standalone.readWriteMany)) }}
    {{- fail "a ReadWriteOnce claim can be read only on the agent's node: set standalone.agentLabels to the labels of the agent's pod, or standalone.readWriteMany=true if any node can mount it" }}
  {{- end }}
{{- else if and $v.exporter.nativeSidecar (semverCompare "<1.29.0-0" .Capabilities.KubeVersion.Version) }}
  {{- fail (printf "Kubernetes %s has no native sidecars, so the agent would never start: set exporter.nativeSidecar=false" .Capabilities.KubeVersion.Version) }}
{{- end }}

{{- if and $isMany $v.state.existingClaim }}
  {{- fail "these replicas would share state.existingClaim, and each sidecar would count every turn: leave it unset for a volume each, or install the agent apart and use mode=standalone" }}
{{- end }}
{{- if and $isMany $v.ledger.existingClaim }}
  {{- fail "replicas cannot share a ledger: leave ledger.existingClaim unset for a volume each" }}
{{- end }}
{{- if and $v.ledger.existingClaim (eq $v.ledger.existingClaim $v.state.existingClaim) }}
  {{- fail "the ledger may not be on the agent's volume: give ledger.existingClaim another claim, or leave it unset" }}
{{- end }}
{{- if not (or $hasLogs $v.traces.enabled) }}
  {{- fail "there are no logs to read: set state.agentSdkRoot or state.openhandsRoot, or traces.enabled" }}
{{- end }}
{{- if and $v.state.existingClaim (not $hasLogs) }}
  {{- fail "nothing would mount state.existingClaim: set a root under state, or give the agent its claim in extraVolumes" }}
{{- end }}
{{- if $v.traces.enabled }}
  {{- if not (or $v.auth.token.secret $v.auth.tokensFile.secret $v.settings.dev) }}
    {{- fail "traces would be refused for want of a token: set auth.token.secret" }}
  {{- end }}
  {{- range $v.agent.env }}
    {{- if and $v.traces.agentVariables (regexMatch `^OTEL_EXPORTER_OTLP_(TRACES_)?ENDPOINT$` .name) }}
      {{- fail (printf "the agent has %s, and one exporter cannot send to two places: set traces.agentVariables=false, and add a second exporter as docs/traces.md shows" .name) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- if and $v.agent.image (ne $v.mode "sidecar") }}
  {{- fail (printf "%s mode runs no agent: unset agent.image, or use mode=sidecar" $v.mode) }}
{{- end }}
{{- if and (include "ab-exporter.isSimulated" .) (not $v.state.agentSdkRoot) }}
  {{- fail "the simulated agent writes only Agent SDK logs: set agent.image to your own agent, or your OpenHands server" }}
{{- end }}
{{- if and (include "ab-exporter.isSimulated" .) $v.state.existingClaim }}
  {{- fail "with no agent.image you would see made-up sessions, not those of state.existingClaim: set agent.image, or use mode=standalone to only read the claim" }}
{{- end }}
{{- $agentContext := $v.agent.securityContext | default dict }}
{{- range list $v.exporter.securityContext $agentContext }}
  {{- $context := mergeOverwrite (deepCopy $v.podSecurityContext) . }}
  {{- if and $context.runAsNonRoot (eq (toString $context.runAsUser) "0") }}
    {{- fail "the kubelet would refuse to start a container as root: choose another runAsUser, or set podSecurityContext.runAsNonRoot=false" }}
  {{- end }}
{{- end }}
{{- if and (hasKey $agentContext "runAsUser") (not (hasKey $v.exporter.securityContext "runAsUser")) }}
  {{- if ne (int64 $agentContext.runAsUser) (int64 $v.podSecurityContext.runAsUser) }}
    {{- fail "under another UID the exporter could not read the agent's private files: give the agent's UID in podSecurityContext.runAsUser, or choose one in exporter.securityContext.runAsUser" }}
  {{- end }}
{{- end }}
{{- /* The exporter exits on a bad variable, even with --stay-up, and that holds up the agent. */}}
{{- range $v.exporter.env }}
  {{- if and (hasPrefix "AB_EXPORTER_" .name) .value }}
    {{- fail (printf "exporter.env: %s would not be checked: use `settings`, or `valueFrom` for a secret" .name) }}
  {{- end }}
{{- end }}
{{- if regexMatch `[:@][^/]*$` $v.image.repository }}
  {{- fail "image.repository ends in a tag or a digest: move that to image.tag, such as 0.2.0 or 0.2.0@sha256:…" }}
{{- end }}
{{- range $v.agent.volumeMounts }}
  {{- if eq .name "ab-ledger" }}
    {{- fail "the agent may not mount the ledger: remove ab-ledger from agent.volumeMounts" }}
  {{- end }}
{{- end }}
{{- range $v.agent.ports }}
  {{- if and $v.agent.image (eq (int .containerPort) (int $v.exporter.port)) }}
    {{- fail (printf "the agent and the exporter both use port %d: change exporter.port" (int .containerPort)) }}
  {{- end }}
{{- end }}
{{- if and (ne $v.mode "embedded") (gt (addf $v.settings.linger_seconds 5) (float64 $v.terminationGracePeriodSeconds)) }}
  {{- fail "the exporter would be killed before its last scrape: make terminationGracePeriodSeconds at least 5 more than settings.linger_seconds" }}
{{- end }}

{{- range $key, $_ := $v.podAnnotations }}
  {{- if and (eq $v.scrape.via "annotations") (regexMatch `^prometheus\.io/(scrape|port|path|scheme)$` $key) }}
    {{- fail (printf "a pod has one %s, and the exporter needs it: remove it from podAnnotations, or choose another scrape.via" $key) }}
  {{- end }}
{{- end }}
{{- /* With no port named, Prometheus scrapes every port of the pod, even by way of a Service. */}}
{{- range $where, $annotations := dict "podAnnotations" $v.podAnnotations "agent.service.annotations" $v.agent.service.annotations }}
  {{- $annotations = $annotations | default dict }}
  {{- $isOurPort := has (get $annotations "prometheus.io/port") (list "" (toString (int $v.exporter.port))) }}
  {{- if and (eq (get $annotations "prometheus.io/scrape") "true") $isOurPort (ne $v.scrape.via "none") }}
    {{- fail (printf "the exporter would be scraped twice: in %s, set prometheus.io/port to the agent's own port, or remove prometheus.io/scrape" $where) }}
  {{- end }}
{{- end }}
{{- if $v.networkPolicy.enabled }}
  {{- if eq $v.mode "embedded" }}
    {{- fail "this policy would cut off your agent, whose ports it does not know: open exporter.port in your own NetworkPolicy instead" }}
  {{- else if not $v.networkPolicy.exporterFrom }}
    {{- fail "say who may scrape the exporter, such as your Prometheus, in networkPolicy.exporterFrom" }}
  {{- end }}
{{- end }}
