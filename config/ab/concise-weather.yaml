# One experiment a file. Its name is the file's, unless `name` says otherwise.

variants: # at least two; the first is the control
  control:
    label: Baseline
  treatment:
    label: Short replies
    description: Adds a one-paragraph response limit.
    instructions: Keep weather replies to one short paragraph.

# Picks each session's variant. A tenth of the sessions are left out.
split:
  by: session_hash
  weights: {control: 1, treatment: 1}
  holdout: 0.1

# How well a session went. The agent, or any other job, sends it.
outcomes:
  resolved: {better: higher}

# Ship if it is cheaper, and resolves at most 5 percentage points less.
decision:
  goal: costUsdPerSession
  guardrails:
    outcome.resolved: 5pp

# Custom metrics. A rule adds 1, or the number at `value`, for each event that matches.
derive:
  weatherCalls:
    event: action.result
    where: {data.toolName: get_weather}
  reasoningTokens:
    event: turn.completed
    value: data.usage.reasoningTokens
