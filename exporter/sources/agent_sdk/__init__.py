"""The Agent SDK's `events.ndjson`: bytes to lines, lines to events, events to facts."""
