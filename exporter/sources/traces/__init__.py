"""OpenTelemetry traces: requests become spans, spans become turns, and turns become facts."""
