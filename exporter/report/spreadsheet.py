"""Flat rows for a spreadsheet or a notebook: one for each comparison, or for each session."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import TextIO

from exporter.config.folder import Declared
from exporter.core.bridge import DAY
from exporter.core.counters import COUNTERS, NANO, scaled
from exporter.core.facts import SessionKey
from exporter.core.metrics import OUTCOME_METRIC
from exporter.core.rules import custom_totals
from exporter.core.session import Session
from exporter.report.comparisons import Analysis, Segment
from exporter.report.document import ExperimentResult
from exporter.report.numbers import NOT_RECORDED, cost_text
from exporter.text import printable

Row = Mapping[str, object]

COMPARISON_COLUMNS = (
    *("agent", "experiment", "control", "variant", "metric", "unit"),
    *("controlSessions", "variantSessions", "controlMean", "variantMean"),
    *("difference", "intervalLow", "intervalHigh", "lift", "verdict", "reason", "remedy"),
)
# Where the list separator is a semicolon, a spreadsheet also starts a cell after each of those.
_FORMULA = re.compile(r'(?:^|(?<=;))(?=[ "]*[-=+@])')


def csv_writer(file: TextIO, columns: Sequence[str]) -> Callable[[Row], object]:
    """Writes the header, and returns what writes a row."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    return lambda row: writer.writerow(_inert(row.get(column)) for column in columns)


def _inert(value: object) -> object:
    """A spreadsheet runs text that looks like a formula, unless it starts with a quote."""
    if not isinstance(value, str):
        return value
    return _FORMULA.sub("'", printable(value))


def comparison_rows(experiments: Iterable[ExperimentResult]) -> Iterator[Row]:
    for experiment in experiments:
        analysis = experiment.analysis
        yield from _comparison_rows(experiment, analysis)
        for segment in analysis.segments or ():
            rows = _comparison_rows(experiment, segment)
            yield from ({"segment": segment.title, **row} for row in rows)


def _comparison_rows(experiment: ExperimentResult, part: Analysis | Segment) -> Iterator[Row]:
    arms = {arm.variant: arm for arm in part.arms}
    units = {metric.key: metric.unit for metric in experiment.analysis.metrics}
    for c in part.comparisons:
        control, arm = arms[experiment.analysis.control or ""], arms[c.variant]
        cells = (
            *(experiment.agent, experiment.name, control.variant, c.variant),
            *(c.metric, units[c.metric], control.sessions, arm.sessions),
            *(control.means[c.metric], arm.means[c.metric], c.difference),
            *(*(c.interval or (None, None)), c.lift, c.verdict, c.reason, c.remedy),
        )
        yield dict(zip(COMPARISON_COLUMNS, cells, strict=True))


class SessionRows:
    """A session has a row in each of its experiments, with the counts that the analysis uses."""

    def __init__(self, declared: Declared) -> None:
        self._plan = declared.plan.from_scratch()
        self._days = {name: design.days for name, design in declared.designs.items()}
        self._columns = (
            *("sessionId", "agent", "channelId", "experiment", "variant", "assignedAt", "analysed"),
            *COUNTERS,
            *sorted({f"custom.{rule.name}" for rule in self._plan.rules}),
        )
        self._outcomes = set(self._plan.outcome_names)

    @property
    def columns(self) -> tuple[str, ...]:
        """With each outcome that is declared, or that a row has had so far."""
        return (*self._columns, *(OUTCOME_METRIC + name for name in sorted(self._outcomes)))

    def of(self, key: SessionKey, session: Session) -> Iterator[Row]:
        outcomes = session.outcomes
        self._outcomes.update(outcomes)
        for name, member in session.arms.items():
            if not member.counted:
                continue
            is_in_window = name not in self._days or int(member.at // DAY) in self._days[name]
            row: dict[str, object] = {
                "sessionId": key.id,
                "agent": key.agent or None,
                "channelId": session.channel,
                "experiment": name,
                "variant": member.variant,
                "assignedAt": datetime.fromtimestamp(member.at, UTC).isoformat("T", "milliseconds"),
                "analysed": is_in_window and member.variant is not None,
            }
            if member.variant is not None:
                counts = session.settled_for(member)
                row |= {m: scaled(counts.get(m, 0), s.json_scale) for m, s in COUNTERS.items()}
                custom = custom_totals(self._plan.rules_of.get(name, ()), counts)
                row |= {f"custom.{rule}": value for rule, value in custom.items()}
                if cost_text(counts) == NOT_RECORDED:
                    row["costUsd"] = None
            yield row | {OUTCOME_METRIC + name: n / NANO for name, n in outcomes.items()}
