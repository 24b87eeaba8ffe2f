"""The config as it is once automatic stops have ended some of its experiments."""

from collections.abc import Mapping

from msgspec import structs

from exporter.analysis.stop import Stop
from exporter.config.loader import Config


def with_stops(config: Config, stops: Mapping[str, Stop]) -> Config:
    declared = config.declared
    stopped = {
        name: structs.replace(experiment, stop=stops[name])
        for name, experiment in declared.experiments.items()
        if name in stops and stops[name].holds_under(experiment.since)
    }
    if not stopped:
        return config
    plan = structs.replace(declared.plan, may_end=declared.plan.may_end.union(stopped))
    declared = structs.replace(declared, experiments={**declared.experiments, **stopped}, plan=plan)
    return structs.replace(config, declared=declared)
