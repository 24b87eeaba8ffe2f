"""The JSON of each variant's decision, and its words."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from exporter.analysis.comparison import Comparison, Tone
from exporter.analysis.decision import Decision, State, Status, decide, state_of
from exporter.analysis.decision_rule import NO_MARGIN
from exporter.analysis.doubts import MIN_SESSIONS, Reason
from exporter.analysis.evidence import ArmSums, Design
from exporter.analysis.forecast import MONTH_DAYS, Forecast, Traffic, Wait, forecast
from exporter.analysis.periods import date_of
from exporter.analysis.verdicts import Findings, mean
from exporter.core.metrics import CUSTOM_METRIC
from exporter.report.numbers import amount, counted, listed, percent
from exporter.report.reasons import WAIT, why_and_remedy
from exporter.report.wording import in_sentence


class Requirement(Struct, rename="camel"):
    metric: str
    role: Literal["goal", "guardrail"]
    state: State
    margin: float | None  # how much worse it may be, in the metric's unit
    text: str  # what is asked of it
    sessions_left: int | None = None
    sessions_if_equal: int | None = None
    shown_in_a_month: float | None = None


class DecisionResult(Struct, rename="camel"):
    variant: str
    status: Status
    text: str
    sessions_left: int | None
    days_left: int | None
    requirements: list[Requirement]
    action: str | None = None  # how to act on `ship` or `stop`

    @property
    def headline(self) -> tuple[Tone, str]:
        """A few words, which follow the variant's name."""
        if self.status == "wait" and self.sessions_left:
            return "undecided", f"needs about {counted(self.sessions_left, 'more session')}"
        return _HEADLINES[self.status]


_HEADLINES: dict[Status, tuple[Tone, str]] = {
    "ship": ("better", "should ship"),
    "stop": ("worse", "should stop"),
    "wait": ("undecided", "needs more evidence"),
    "blocked": ("withheld", "is blocked"),
}


def action(
    decision: DecisionResult, control: str, names: Mapping[str, str], file: str
) -> str | None:
    if (key := {"ship": decision.variant, "stop": control}.get(decision.status)) is None:
        return None
    sign = "=" if file.endswith(".py`") else ": "
    setting = f"force{sign}{json.dumps(key, ensure_ascii=False)}"
    return f"To serve {names[key]} to everyone, set `{setting}` in {file}."


class Decisions:
    """Those of one experiment."""

    def __init__(
        self,
        design: Design,
        arms: Mapping[str, ArmSums],
        findings: Findings,
        names: Mapping[str, str],
        file: str = "",
        today: int = 0,
    ) -> None:
        self._design, self._arms = design, arms
        self._findings, self._names, self._file = findings, names, file
        self._control = findings.control or ""
        self._traffic = Traffic.of(arms.values())
        self._standstill = _standstill(design, self._traffic, today)

    def results(self) -> list[DecisionResult]:
        rule = self._design.decision
        return list(map(self._result, decide(rule, self._findings))) if rule else []

    def notes(self) -> Iterator[str]:
        for c in next(iter(self._findings.by_variant().values()), ()):
            name, base, margin = c.metric.outcome, self._base(c), c.margin or NO_MARGIN
            is_fixed = margin.size and margin.kind != "relative" and c.metric.unit != "usd"
            if name and base and is_fixed and self._design.options_of(name).missing is not None:
                yield (
                    f"If values of {name} are lost, the arms look more alike, and its margin of "
                    f"{self._margin(c)} is met too easily. A relative margin is safe from that: "
                    f"here, {percent(margin.size / abs(base))}."
                )
            if c.margin and c.metric.key.startswith(CUSTOM_METRIC) and self._is_silent(c):
                yield (
                    f"{c.metric.title} is 0 in every session. Check that its rule matches the "
                    "agent's events, as otherwise it guards nothing."
                )

    def _is_silent(self, c: Comparison) -> bool:
        arms, ratio = self._arms.values(), c.metric.ratio
        covered = sum(arm.covered(ratio) for arm in arms)
        return covered >= MIN_SESSIONS and not any(arm.sums(ratio).mm for arm in arms)

    def _result(self, decision: Decision) -> DecisionResult:
        rate = self._traffic.sessions_a_day
        forecasts = [
            (c, forecast(c, self._design, self._control, self._arms, rate))
            for c in (decision.those("open") if decision.status == "wait" else ())
        ]
        waits = [found.left for _, found in forecasts if found.left]
        left = None
        # With a handful of sessions, a lucky estimate would promise weeks for what takes a year.
        is_early = any(c.reason == Reason.too_few_sessions for c, _ in forecasts)
        if waits and len(waits) == len(forecasts) and not (decision.uncounted or is_early):
            left = Wait(max(wait.sessions for wait in waits), max(wait.days for wait in waits))
        by_key = {c.metric.key: found for c, found in forecasts}
        return DecisionResult(
            decision.variant,
            decision.status,
            " ".join(self._sentences(decision, forecasts, left)),
            left.sessions if left else None,
            left.days if left and not self._is_stuck(left) else None,
            [self._requirement(c, by_key.get(c.metric.key)) for c in decision.comparisons],
        )

    def _requirement(self, c: Comparison, found: Forecast | None) -> Requirement:
        margin, base = c.margin or NO_MARGIN, self._base(c)
        is_known = base is not None or margin.kind != "relative"
        left, if_equal, in_a_month = found or Forecast()
        return Requirement(
            c.metric.key,
            "guardrail" if margin.size else "goal",
            state_of(c),
            margin.beside(base or 0) if is_known else None,
            f"within {self._margin(c)}" if margin.size else "better",
            left.sessions if left else None,
            if_equal.sessions if if_equal else None,
            None if self._standstill else in_a_month,
        )

    def _sentences(
        self,
        decision: Decision,
        forecasts: Sequence[tuple[Comparison, Forecast]],
        left: Wait | None,
    ) -> Iterator[str]:
        name, control = self._names[decision.variant], self._names[self._control]
        match decision.status:
            case "ship":
                goal = [self._change(c) for c in decision.comparisons if c.margin == NO_MARGIN]
                yield f"Ship {name}: against {control}, {listed([*goal, 'every guardrail holds'])}."
            case "stop":
                broken = "; ".join(map(self._breach, decision.those("broken")))
                yield f"Stop {name}: against {control}, {broken}."
            case "blocked":
                yield f"No decision on {name}."
                blocked = decision.those("blocked")
                whys = (why_and_remedy(c, self._findings, self._names, self._file) for c in blocked)
                yield from dict.fromkeys(map(" ".join, whys))
            case "wait":
                yield f"Wait: {name} needs {self._time(left) if left else 'more evidence'}."
                titles = [in_sentence(c.metric) for c, _ in forecasts]
                yield f"Still open: {listed([*titles, *decision.uncounted])}."
                yield from (f"{key} is still being counted." for key in decision.uncounted)
                yield from self._obstacles(forecasts)
                yield from self._outlook(forecasts, left)

    def _obstacles(self, forecasts: Sequence[tuple[Comparison, Forecast]]) -> Iterator[str]:
        """What keeps a metric open, other than the width of its interval."""
        whys = [why_and_remedy(c, self._findings, self._names) for c, _ in forecasts if c.doubt]
        yield from dict.fromkeys(why for why, _ in whys)
        yield from dict.fromkeys(remedy for _, remedy in whys if remedy != WAIT)
        for c, found in forecasts:
            if c.doubt or found.left:
                continue
            if c.margin != NO_MARGIN and not c.harms[0].allowed:
                yield (
                    f"{c.metric.title}: it is 0 in {self._names[self._control]}, so a relative "
                    "margin allows nothing. Give an absolute one."
                )
            elif not c.bounds:
                yield f"{c.metric.title}: nothing has varied yet."
            elif c.harms[0].room > 0:
                what = (
                    "sessions with no value" if c.metric.outcome else "unmeasured or running turns"
                )
                yield f"{c.metric.title}: {what} could still change the result."
            else:
                yield f"So far {self._breach(c)}, but that may be chance."

    def _outlook(
        self, forecasts: Sequence[tuple[Comparison, Forecast]], left: Wait | None
    ) -> Iterator[str]:
        """Early estimates are mostly noise, so this goes by the variances alone."""
        if self._is_stuck(left):
            yield f"But {self._standstill}."
            return
        if self._standstill:
            return
        if left and left.days > self._design.days.stop - 1 - self._traffic.last_day:
            yield f"`until: {self._design.until}` ends the experiment sooner than that."
        guardrails = [(found.if_equal, c, found) for c, found in forecasts if found.if_equal]
        if left and max(left.days, *(wait.days for wait, _, _ in guardrails), 0) <= MONTH_DAYS:
            return
        shown = [(c, found) for c, found in forecasts if c.margin == NO_MARGIN]
        if guardrails:
            wait, c, found = max(guardrails, key=lambda each: each[0].days)
            if wait != left:
                yield (
                    f"If the arms are equal on {in_sentence(c.metric)}, its margin of "
                    f"{self._margin(c)} needs {self._time(wait)}."
                )
            shown += [(c, found)] if wait.days > MONTH_DAYS else []
        if sizes := [self._reach(c, found.in_a_month) for c, found in shown if found.in_a_month]:
            yield f"Another {MONTH_DAYS} days could show {listed(sizes)}."

    def _is_stuck(self, left: Wait | None) -> bool:
        """False where the sessions that there are only have to age."""
        return self._standstill is not None and (left is None or left.sessions > 0)

    def _reach(self, c: Comparison, size: float) -> str:
        what = "gain" if c.margin == NO_MARGIN else "margin"
        return f"a {what} of {self._in_its_terms(c, size)} on {in_sentence(c.metric)}"

    def _time(self, wait: Wait) -> str:
        if not wait.sessions:
            return f"about {counted(wait.days, 'more day')}, for outcomes to come in"
        if self._is_stuck(wait):
            return f"about {counted(wait.sessions, 'more session')}"
        rate = counted(max(round(self._traffic.sessions_a_day), 1), "session")
        days = f"{counted(wait.days, 'day')} at {rate} a day"
        return f"about {counted(wait.sessions, 'more session')} ({days})"

    def _breach(self, c: Comparison) -> str:
        is_goal = c.margin == NO_MARGIN
        return self._change(c) + ("" if is_goal else f", past its margin of {self._margin(c)}")

    def _change(self, c: Comparison) -> str:
        if not c.difference:
            return f"{in_sentence(c.metric)} is the same"
        way = "higher" if c.difference > 0 else "lower"
        return f"{in_sentence(c.metric)} is {self._in_its_terms(c, c.difference)} {way}"

    def _in_its_terms(self, c: Comparison, change: float) -> str:
        """The size of a change, relative or absolute as the metric's margin is."""
        margin, base = c.margin or NO_MARGIN, self._base(c)
        is_relative = margin.kind == "relative" or not (margin.size or c.metric.unit == "share")
        return percent(abs(change / base)) if base and is_relative else _size(c, change)

    def _margin(self, c: Comparison) -> str:
        """Two points mean little without the rate that they are points of."""
        margin, base = c.margin or NO_MARGIN, self._base(c)
        if margin.kind == "relative":
            return f"{100 * margin.size:g}%"
        text = f"{100 * margin.size:g} pp" if margin.kind == "points" else _size(c, margin.size)
        is_rate = c.metric.outcome and c.metric.unit == "share" and base is not None
        return f"{text} (of {amount(base, 'share')})" if is_rate else text

    def _base(self, c: Comparison) -> float | None:
        return mean(self._arms[self._control], c.metric)


def _standstill(design: Design, traffic: Traffic, today: int) -> str | None:
    """Why no more sessions can be expected, if that is so."""
    if design.forced is not None:
        return "the experiment has ended, and enrolls no more sessions"
    if today >= design.days.stop:
        return f"`until: {design.until}` has passed, so no new session counts"
    if traffic.has_stopped_by(today):
        return f"no session has come since {date_of(traffic.last_day)}"
    return None


def _size(c: Comparison, change: float) -> str:
    unit = "share" if c.margin and c.margin.kind == "points" else c.metric.unit
    return amount(abs(change), unit, is_change=True).removeprefix("+")
