variants: {a: {}, b: {}}
split: {by: always, variant: b}
unit: user
segments: [plan]
slow_turn_seconds: 5
outcomes:
  merged: {better: higher, missing: 0, wait_days: 2}
derive:
  searches: {event: action.result, where: {data.toolName: search}}
