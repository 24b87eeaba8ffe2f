# Settings. Each but `prices` is also a flag and an AB_EXPORTER_* variable, which win over this file.
# `ab-exporter serve --help` lists them all. Relative paths start at this folder.

# Where the agent's work is read from. Give at least one, here or as a flag.
# state_root: /var/lib/agent-sdk
# openhands_root: /workspace/conversations
# traces: true

listen: 127.0.0.1:19464

# With `exclude`, the exported counters start at 0 instead of at what the logs already held.
history: include

sample_retention_days: 7
