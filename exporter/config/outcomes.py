"""An outcome's declaration."""

from exporter.config.validation import ConfigError, convert
from exporter.core.outcomes import MAX_VALUE, NAME_RULE, OutcomeOptions, is_outcome_name

_MAX_WAIT_DAYS = 365


def parse_outcome(definition: object, name: str) -> OutcomeOptions:
    place = "outcomes", name
    if not is_outcome_name(name):
        raise ConfigError(f"a name must be {NAME_RULE}", *place)
    options: OutcomeOptions = convert(
        {} if definition is None else definition, OutcomeOptions, *place
    )
    if not abs(options.missing or 0) <= MAX_VALUE:
        raise ConfigError("must be a number within ±1e12", *place, "missing")
    if not 0 <= (options.wait_days or 0) <= _MAX_WAIT_DAYS:
        raise ConfigError(f"must be from 0 to {_MAX_WAIT_DAYS}", *place, "wait_days")
    if options.missing is not None and options.wait_days is None:
        raise ConfigError(
            "needs `wait_days` beside `missing`: how many days a session may take to get its "
            "value, or 0 if it comes at once",
            *place,
        )
    return options
