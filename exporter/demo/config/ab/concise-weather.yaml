variants:
  control: {label: Baseline}
  treatment:
    label: Short replies
    description: Adds a one-paragraph response limit.
    instructions: Keep weather replies to one short paragraph.
split: {by: session_hash, holdout: 0.1}
derive:
  weatherCalls: {event: action.result, where: {data.toolName: get_weather}}
