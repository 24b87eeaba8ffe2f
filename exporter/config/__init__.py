"""Settings, experiments, splits and rules, and the files that they are loaded from."""
