variants: {a: {}, b: {}}
split: {by: always, variant: b}
force: a
