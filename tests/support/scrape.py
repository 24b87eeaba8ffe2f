"""Reads values out of a scrape."""

from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    def __init__(self, text):
        self.text = text
        self.samples = [s for f in text_string_to_metric_families(text) for s in f.samples]

    def series(self, name, /, **labels):
        """A name with no prefix is taken to start with `agent_ab_`."""
        name = name if name.startswith(("ab_exporter_", "agent_ab_")) else f"agent_ab_{name}"
        return [s for s in self.samples if s.name == name and labels.items() <= s.labels.items()]

    def __call__(self, name, /, **labels):
        """The sum of the matching series, or None if there is none."""
        series = self.series(name, **labels)
        return sum(sample.value for sample in series) if series else None

    def dropped(self):
        series = self.series("ab_exporter_dropped_total")
        return {sample.labels["reason"]: sample.value for sample in series if sample.value}

    def errors(self):
        series = self.series("ab_exporter_errors_total")
        return {sample.labels["kind"]: sample.value for sample in series if sample.value}

    def arm_series(self):
        return {
            (sample.name, tuple(sorted(sample.labels.items()))): sample.value
            for sample in self.samples
            if sample.name.startswith("agent_ab_")
        }
