"""Why a comparison gets no verdict."""

from enum import StrEnum, auto
from typing import NamedTuple

MIN_SESSIONS = 50
MIN_EFFECTIVE_UNITS = 10


class Reason(StrEnum):
    not_chosen = auto()
    not_in_split = auto()
    unknown_unit = auto()
    shares_moved = auto()
    sample_ratio_mismatch = auto()
    too_few_sessions = auto()
    too_few_covered = auto()
    too_little_data = auto()
    unpriced = auto()
    not_recorded = auto()
    no_values = auto()
    earlier_release = auto()
    open_turns_differ = auto()
    sessions_moved = auto()
    unpriced_shares_differ = auto()
    unrecorded_shares_differ = auto()
    failure_rates_differ = auto()
    cached_tokens_differ = auto()
    coverage_differs = auto()
    values_stopped = auto()
    scales_differ = auto()
    unfit_margin = auto()


# More sessions cure these. With the others, what is seen misleads.
SHORTAGES = (Reason.too_few_sessions, Reason.too_few_covered, Reason.too_little_data)


class Doubt(NamedTuple):
    reason: Reason
    arm: str = ""  # the one that it is about
    figure: float = 0  # that arm's, of whatever the reason is about
    other_figure: float = 0  # what to hold it against: usually the other arm's
