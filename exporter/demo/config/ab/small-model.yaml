variants:
  control: {label: Current model}
  small:
    label: Small model
    description: Costs less for each token.
    model: small
split: {by: session_hash, weights: {control: 80, small: 20}}
outcomes:
  resolved: {better: higher, missing: 0, wait_days: 0}
decision:
  goal: costUsdPerSession
  guardrails: {outcome.resolved: 3%}
