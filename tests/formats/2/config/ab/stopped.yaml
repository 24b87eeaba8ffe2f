variants: {a: {}, b: {}}
split: {by: session_hash}
decision: {goal: costUsdPerSession, auto_stop: true}
