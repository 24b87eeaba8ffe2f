"""Tells our labels from those that Prometheus copies from a pod onto all of its series.

Where both have one name, Prometheus calls ours `exported_<name>`. Under `honor_labels` it keeps
ours instead, and adds the target's only to the series that lack it.
"""

from collections.abc import Mapping

from msgspec import json

from exporter.outputs.arm_metrics import PREFIX

_RENAMED = "exported_"


def our_name(labels: Mapping[str, str], name: str) -> str:
    """What our label `name` is called in this series."""
    return _RENAMED + name if _RENAMED + name in labels else name


def our_value(labels: Mapping[str, str], name: str) -> str:
    return labels.get(our_name(labels, name), "")


def matcher(labels: Mapping[str, str], name: str) -> str:
    """Selects the series that agree with this one on the label."""
    return f"{name}={json.encode(labels.get(name, '')).decode()}"


def as_exported(labels: Mapping[str, str], heartbeat: Mapping[str, str]) -> dict[str, str]:
    """A series' labels, less the target's wherever they could be taken for ours.

    The heartbeat of the same scrape shows what the target's are.
    """
    ours = {
        name: value
        for name, value in labels.items()
        if heartbeat.get(name) != value or not _is_optional(labels["__name__"], name)
    }
    return ours | {name: our_value(labels, name) for name in heartbeat if _RENAMED + name in labels}


def _is_optional(series: str, label: str) -> bool:
    """True if the reader takes the label's absence to mean something."""
    if series == f"{PREFIX}analysis_info":
        return label != "experiment"
    return label == "agent"
