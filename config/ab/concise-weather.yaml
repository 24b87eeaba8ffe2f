# One experiment a file. Its name is the file's, unless `name` says otherwise.
# An experiment that the agent assigns by itself is counted with no file at all.

variants: # at least two; the first is the control
  control:
    label: Baseline
  treatment:
    label: Short replies
    description: Adds a one-paragraph response limit.
    instructions: Keep weather replies to one short paragraph.

# Used only when the agent asks us for its arms. A tenth of the sessions are skipped.
split:
  by: session_hash
  weights: {control: 1, treatment: 1}
  holdout: 0.1

# Custom metrics. A rule adds 1, or the number at `value`, for each event that matches.
derive:
  weatherCalls:
    event: action.result
    where: {data.toolName: get_weather}
  reasoningTokens:
    event: turn.completed
    value: data.usage.reasoningTokens
