"""A fleet's summaries, read back from the Prometheus that scrapes it."""
