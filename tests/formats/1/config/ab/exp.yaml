variants: {a: {}, b: {}}
split: {by: always, variant: b}
derive:
  searches: {event: action.result, where: {data.toolName: search}}
