variants:
  control: {label: Current search}
  candidate:
    label: New search
    description: Sends web searches to another provider.
split: {by: session_hash, weights: {control: 80, candidate: 20}}
