"""Pushes the families that a scrape shows over OTLP, as the standard OTEL_* variables say."""
