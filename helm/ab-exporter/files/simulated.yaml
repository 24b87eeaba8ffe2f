# What the simulated agent runs until you declare an experiment.
variants:
  control: {label: Simulated baseline}
  treatment: {label: Simulated short replies, instructions: Be brief.}
split: {by: session_hash, holdout: 0.1}
derive:
  searches: {event: action.result, where: {data.toolName: web_search}}
