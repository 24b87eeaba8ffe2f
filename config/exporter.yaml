# Settings. Each is also a flag and an AB_EXPORTER_* variable, which win over this file.
# `ab-exporter serve --help` lists them all. Relative paths start at this folder.

# state_root: /var/lib/agent-sdk

listen: 127.0.0.1:19464

# With `exclude`, the exported counters start at 0 instead of at what the first replay found.
history: include

sample_retention_days: 7
