"""Tells our labels from those that Prometheus copies from a pod onto all of its series.

Where both have one name, Prometheus calls ours `exported_<name>`. Under `honor_labels` it keeps
ours instead, and adds the target's only to the series that lack it.
"""

from collections.abc import Iterable, Mapping

from msgspec import json

from exporter.outputs.arm_metrics import PREFIX

_RENAMED = "exported_"
_INFO = f"{PREFIX}analysis_info"


def our_name(labels: Mapping[str, str], name: str) -> str:
    """What our label `name` is called in this series."""
    return _RENAMED + name if _RENAMED + name in labels else name


def our_value(labels: Mapping[str, str], name: str) -> str:
    return labels.get(our_name(labels, name), "")


def matcher(labels: Mapping[str, str], name: str) -> str:
    """Selects the series that agree with this one on the label."""
    return f"{name}={json.encode(labels.get(name, '')).decode()}"


def restore_ours(series: Iterable[dict[str, str]], heartbeat: Mapping[str, str]) -> None:
    """Takes the target's labels out of each series wherever they could be taken for ours.

    The heartbeat of the same scrape shows what the target's are.
    """
    renamed = {_RENAMED + name for name in heartbeat}
    # The reader takes the absence of these labels to mean something.
    optional = heartbeat.keys() & {"agent"}
    optional_in_info = heartbeat.keys() - {"experiment", "__name__"}
    for labels in series:
        ours = [(name, labels[name]) for name in renamed.intersection(labels)]
        for name in optional_in_info if labels["__name__"] == _INFO else optional:
            if labels.get(name) == heartbeat[name]:
                del labels[name]
        for name, value in ours:
            labels[name.removeprefix(_RENAMED)] = value
