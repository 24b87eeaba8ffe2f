variants:
  control: {label: Current search}
  candidate:
    label: New search
    description: Sends web searches to another provider.
split: {by: session_hash, weights: {control: 80, candidate: 20}}
outcomes:
  resolved: {better: higher, missing: 0, wait_days: 0}
decision:
  guardrails: {outcome.resolved: 2%}
