"""What a session is served once an experiment has ended."""

from collections.abc import Callable, Collection, Mapping
from functools import partial

from exporter.config.enrollment import Arms, EnrollmentRequest, run_split
from exporter.config.experiment import Experiment
from exporter.config.splits import Always, If, Split


def forced_variants(
    experiments: Mapping[str, Experiment],
    request: EnrollmentRequest,
    arms: Arms,
    left: Collection[str],
    on_failure: Callable[[str], None],
) -> dict[str, str]:
    """The variant of each ended experiment that applies to the session.

    A session that has an arm, or has left, passed the split's `where` before. So it need not bring
    its attributes again.
    """
    forced = {}
    for name, experiment in experiments.items():
        variant = experiment.forced
        if variant is None or experiment.source not in (None, request.source):
            continue
        split = _within_conditions(experiment.split, variant)
        is_eligible = partial(run_split, split, name, experiment, request, on_failure)
        if arms.get(name) is not None or name in left or is_eligible():
            forced[name] = variant
    return forced


def served(arms: Arms, left: Collection[str], forced: Mapping[str, str]) -> Arms:
    """A session that has left never gets its arm back: without `force`, it is a skip."""
    return {**{name: None if name in left else key for name, key in arms.items()}, **forced}


def _within_conditions(split: Split | None, variant: str) -> Split:
    if isinstance(split, If):
        return If(split.predicate, _within_conditions(split.inner, variant))
    return Always(variant)
