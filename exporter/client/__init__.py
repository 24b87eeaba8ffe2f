"""The Recorder, which runs in the agent's own process."""
