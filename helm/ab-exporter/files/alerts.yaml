# A plain Prometheus rule file. The chart wraps it in a PrometheusRule as it is.
# VictoriaMetrics makes no `instance` of what OTLP brings, and keeps `service.instance.id`.
groups:
  - name: ab-exporter
    rules:
      # A job that scrapes by annotation has no name of ours, so know its targets by what they served.
      - alert: AbExporterDown
        expr: |
          up{job=~".*ab-exporter.*"} == 0
          or (up == 0 and on (namespace, job, instance) last_over_time(ab_exporter_build_info[1d]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped. Check its pod and any NetworkPolicy."

      # A pod that cannot be scheduled, or that only pushes, has no `up`. Scaling in leaves others.
      - alert: AbExporterGone
        expr: |
          group by (namespace, job) (last_over_time(ab_exporter_build_info[6h]))
          unless on (namespace, job) (ab_exporter_build_info or up{job=~".*ab-exporter.*"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No exporter of {{ $labels.job }} reports any more. Check that its pods run."

      - alert: AbExporterStuck
        expr: ab_exporter_stuck == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.instance (index $labels `service.instance.id`) }} has stopped counting. Its log says why."

      - alert: AbExporterConfigInvalid
        expr: ab_exporter_config_valid == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.instance (index $labels `service.instance.id`) }} refused its config. Its log names the file and the line."

      - alert: AbExporterBehind
        expr: ab_exporter_lag_seconds > 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.instance (index $labels `service.instance.id`) }} is behind the logs. Check its CPU and any derive rules."

      - alert: AbExporterDroppingInput
        expr: increase(ab_exporter_dropped_total[15m]) > 0
        for: 20m  # longer than the window, so one bad line stays quiet
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.instance (index $labels `service.instance.id`) }} keeps dropping input ({{ $labels.reason }}). Its log says where."

      - alert: AbExporterCannotRead
        expr: ab_exporter_unreadable_sessions > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.instance (index $labels `service.instance.id`) }} cannot read some sessions. Its log names the UID to run as."

      - alert: AbExporterRootUnreadable
        expr: ab_exporter_unreadable_roots > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.instance (index $labels `service.instance.id`) }} has a root that is missing or closed to it. Check the path and the mount."

      # What is set aside is tried again every few minutes, and reads 0 until it hangs again.
      - alert: AbExporterSetAside
        expr: max_over_time(ab_exporter_set_aside[5m]) > 0
        for: 20m  # longer than one pause and the window, so one slow call stays quiet
        labels: {severity: warning}
        annotations:
          summary: "A rule or split of {{ or $labels.instance (index $labels `service.instance.id`) }} hangs, so its metric is missing or its new sessions are skipped. The log names it."

      # Samples start to give way with a quarter of the volume free, or 256 MiB if that is less.
      - alert: AbExporterVolumeFilling
        expr: |
          ab_exporter_volume_free_bytes < 0.35 * ab_exporter_volume_size_bytes
          and ab_exporter_volume_free_bytes < 2 ^ 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The data volume of {{ or $labels.instance (index $labels `service.instance.id`) }} has {{ $value | humanize1024 }}B left. Enlarge it, or lower sample_retention_days."

      - alert: AbExporterOtlpFailing
        expr: |
          increase(ab_exporter_errors_total{kind="otlp"}[10m]) > 0
          unless ignoring (kind) increase(ab_exporter_otlp_exports_total[10m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No OTLP export of {{ or $labels.instance (index $labels `service.instance.id`) }} succeeds. Check the endpoint and the headers."

      - alert: AbExporterCountedTwice
        expr: max by (ledger) (count by (ledger, agent, experiment, variant) (agent_ab_sessions_total)) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Ledger {{ $labels.ledger }} arrives more than once, so sums are too high. Keep one scrape or push."

      # Prometheus renames our label when the pod has one of the same name.
      - alert: AbLabelTaken
        expr: |
          group by (namespace, job, label) (
            label_replace(agent_ab_sessions_total{exported_experiment!=""}, "label", "experiment", "", "")
            or label_replace(agent_ab_sessions_total{exported_variant!=""}, "label", "variant", "", "")
            or label_replace(agent_ab_sessions_total{exported_agent!=""}, "label", "agent", "", "")
            or label_replace(agent_ab_sessions_total{exported_ledger!=""}, "label", "ledger", "", "")
            or label_replace(agent_ab_tool_errors_by_tool_total{exported_tool!=""}, "label", "tool", "", "")
            or label_replace(agent_ab_custom_total{exported_name!=""}, "label", "name", "", "")
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            The job {{ $labels.job }} puts a label `{{ $labels.label }}` in place of the exporter's, so
            the dashboard and the alerts mix series up. Give the job `honor_labels: true`.

      - alert: AbNoAssignments
        expr: |
          sum by (namespace, job) (ab_exporter_sessions and ab_exporter_ready == 1) > 0
          unless sum by (namespace, job) (ab_exporter_arms) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} sees sessions, but none is in an experiment. The exporter's log says why."

  - name: ab-exporter-failures
    rules:
      - record: variant:agent_ab_turns:increase1h
        expr: sum by (namespace, agent, experiment, variant) (increase(agent_ab_turns_total[1h]))
      - record: variant:agent_ab_uncancelled_failures:increase1h
        expr: |
          sum by (namespace, agent, experiment, variant) (
            increase(agent_ab_turn_failures_total[1h]) - increase(agent_ab_turn_cancellations_total[1h])
          )
      - record: variant:agent_ab_other_arms_turns:increase1h
        expr: |
          sum without (variant) (variant:agent_ab_turns:increase1h)
          - ignoring (variant) group_right () variant:agent_ab_turns:increase1h
      - record: variant:agent_ab_failures_per_turn:ratio1h
        expr: variant:agent_ab_uncancelled_failures:increase1h / (variant:agent_ab_turns:increase1h > 0)
      - record: variant:agent_ab_other_arms_failures_per_turn:ratio1h
        expr: |
          (
            sum without (variant) (variant:agent_ab_uncancelled_failures:increase1h)
            - ignoring (variant) group_right () variant:agent_ab_uncancelled_failures:increase1h
          ) / (variant:agent_ab_other_arms_turns:increase1h > 0)

      - alert: AbAutoStopped
        expr: min by (namespace, experiment, variant) (agent_ab_auto_stop_timestamp_seconds)
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.variant }} was shown to be worse, so auto_stop has ended
            {{ $labels.experiment }} and serves the control. The exporter's page has the evidence.

      # A guard against a broken arm, not a verdict: the bars are high because it looks all day.
      - alert: AbArmFailing
        expr: |
          variant:agent_ab_failures_per_turn:ratio1h
            > 2 * variant:agent_ab_other_arms_failures_per_turn:ratio1h + 0.05
          and variant:agent_ab_uncancelled_failures:increase1h >= 20
          and variant:agent_ab_other_arms_turns:increase1h >= 50
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.variant }} of {{ $labels.experiment }} fails {{ $value | humanizePercentage }}
            of its turns, far more than the other arms.

  # Each replica tests its own sessions, and may have too few to tell. These rules test them all
  # together, by the same Bayes factor with Stirling's formula for its gamma functions.
  - name: ab-exporter-sample-ratio
    rules:
      - record: variant:agent_ab_variant_share:avg
        expr: avg by (namespace, agent, experiment, variant) (agent_ab_variant_share) > 0
      # The prior is worth 100 sessions. A ledger that is scraped twice counts once.
      - record: variant:agent_ab_sessions_with_prior:sum
        expr: |
          100 * variant:agent_ab_variant_share:avg
          + sum without (ledger) (
            max by (namespace, agent, experiment, variant, ledger) (agent_ab_analysis_sessions)
          )
      - record: experiment:agent_ab_sample_ratio:log_bayes_factor
        expr: |
          sum without (variant) (
            (variant:agent_ab_sessions_with_prior:sum - 0.5) * ln(
              variant:agent_ab_sessions_with_prior:sum / variant:agent_ab_variant_share:avg
              / ignoring (variant) group_left () sum without (variant) (variant:agent_ab_sessions_with_prior:sum)
            )
          )
          - (count without (variant) (variant:agent_ab_sessions_with_prior:sum) - 1) / 2
            * ln(sum without (variant) (variant:agent_ab_sessions_with_prior:sum) / 100)

      - alert: AbSampleRatioMismatch
        expr: |
          experiment:agent_ab_sample_ratio:log_bayes_factor > scalar(ln(vector(1000)))
          or max by (namespace, agent, experiment) (agent_ab_sample_ratio_mismatch) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            The arms of {{ $labels.experiment }} do not have their declared shares, so they cannot be
            compared. Look for lost sessions, or set `since` if the weights changed.

  - name: ab-exporter-decisions
    rules:
      # The fleet's decision, from sidecars that have `prometheus`. A replica's own counts only
      # where it is the only one, since each of several would be another chance of a false alarm.
      - record: variant:agent_ab_decision:max
        expr: |
          max by (namespace, agent, experiment, variant, status) (agent_ab_decision{scope="fleet"})
          or (
            max by (namespace, agent, experiment, variant, status) (agent_ab_decision{scope="replica"})
            and on (namespace, experiment) count by (namespace, experiment) (
              group by (namespace, experiment, ledger) (last_over_time(agent_ab_analysis_info[1d]))
            ) == 1
          )

      - alert: AbVariantShouldStop
        expr: variant:agent_ab_decision:max{status="stop"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.variant }} of {{ $labels.experiment }} is shown to be worse, and should stop.
            The exporter's page says on what.

      - alert: AbVariantCanShip
        expr: variant:agent_ab_decision:max{status="ship"} == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.variant }} of {{ $labels.experiment }} meets its decision, and can ship."
