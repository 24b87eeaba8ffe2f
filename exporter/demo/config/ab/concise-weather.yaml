variants:
  control: {label: Baseline}
  treatment:
    label: Short replies
    description: Adds a one-paragraph response limit.
    instructions: Keep weather replies to one short paragraph.
split: {by: session_hash, holdout: 0.1}
derive:
  weatherCalls: {event: action.result, where: {data.toolName: get_weather}}
outcomes:
  resolved: {better: higher, missing: 0, wait_days: 0}
decision:
  goal: costUsdPerSession
  guardrails: {outcome.resolved: 8%, failureRate: 3pp, cancellationRate: 3pp}
