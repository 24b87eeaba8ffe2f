"""Why a verdict is withheld and what to do about it, in plain words."""

from collections.abc import Iterable, Iterator, Mapping

from exporter.analysis.comparison import Comparison
from exporter.analysis.doubts import MIN_EFFECTIVE_UNITS, MIN_SESSIONS, Doubt, Reason
from exporter.analysis.evidence import ArmSums
from exporter.analysis.periods import date_of
from exporter.analysis.summary import Summary
from exporter.analysis.verdicts import Findings
from exporter.core.metrics import OUTCOME_METRIC, Metric
from exporter.report.numbers import amount, counted, listed, percent

WAIT = "Wait for more sessions, or widen `since` and `until` if they are set."
_OR_MISSING = "If `missing` is right for them all, send that value."
_OR_RETURNS = ", or one variant brings its users back more often"
_DENOMINATORS = {
    "toolCalls": "called a tool",
    "completedTurns": "completed a turn",
}


def why_and_remedy(
    comparison: Comparison, findings: Findings, names: Mapping[str, str], file: str = ""
) -> tuple[str, str]:
    """A reason that holds for a whole arm names no metric, so that it is said only once."""
    metric = comparison.metric
    reason, key, figure, other_figure = comparison.doubt or Doubt(Reason.not_chosen)
    other_key = findings.control if key == comparison.variant else comparison.variant
    arm, other = names.get(key, key), names[other_key or ""]
    sessions = counted(int(figure), "session")
    share, other_share = percent(figure), percent(other_figure)
    # Sessions from before a fix stay in the sums, so a fix alone would not bring the verdict.
    then_since = f"then set `since` in {file} to the day after the fix."
    match reason:
        case Reason.not_chosen:
            return (
                "The experiment's `metrics` does not name this one.",
                "Take it as a hint, and name it in the next experiment.",
            )
        case Reason.not_in_split:
            return (
                f"The declared split gives {arm} no sessions.",
                f"Declare it with a positive weight, {then_since}",
            )
        case Reason.unknown_unit:
            return (
                "The split is a Python function, and no session names its user. If it keeps each "
                "user in one arm, sessions are not independent.",
                "Name each session's user, with `userId` or the Recorder's `user_id`. If the "
                f"function decides for each session alone, set `unit: session` in {file}.",
            )
        case Reason.shares_moved:
            return (
                "The arms' shares changed along the way, so one arm's sessions are older.",
                f"Set `since: {findings.steady_since}` in {file}, or end the experiment with an "
                "`until` before the change. To ramp up, lower `holdout` and leave the "
                "weights alone.",
            )
        case Reason.sample_ratio_mismatch:
            return (
                f"{arm} has {share} of the sessions where the weights declare {other_share}, "
                f"so some may be missing{_OR_RETURNS if findings.unit == 'user' else ''}.",
                "Check that the weights match the agent's and that no arm loses logs, "
                + then_since,
            )
        case Reason.too_few_sessions:
            return f"{arm} has {sessions}. At least {MIN_SESSIONS} are needed.", WAIT
        case Reason.too_few_covered:
            return (
                f"{metric.title}: it covers {figure:,} of the {other_figure:,} sessions in {arm}. "
                f"At least {MIN_SESSIONS} are needed.",
                WAIT,
            )
        case Reason.too_little_data if findings.unit == "user":
            whole = findings.arms[key].estimate("turns")
            is_of_arm = whole and whole.effective_units < MIN_EFFECTIVE_UNITS
            what = "Each metric" if is_of_arm else f"{metric.title}: it"
            users = counted(int(whole.effective_units if whole and is_of_arm else figure), "user")
            return (
                f"{what} rests on about {users} in {arm}, or they outweigh the rest. "
                f"At least {MIN_EFFECTIVE_UNITS} are needed.",
                "Wait for more users. If a bot or a shared account has most of the sessions, "
                f"have the split skip it, {then_since}",
            )
        case Reason.too_little_data:
            did = _DENOMINATORS.get(metric.per or "", "ended a turn")
            did = "had a success" if metric.outcome else did
            few = f"only {sessions} in {arm} {did}, or so few outweigh the rest"
            why = few if figure else f"no session in {arm} {did}"
            return f"{metric.title}: {why}. At least {MIN_EFFECTIVE_UNITS} are needed.", WAIT
        case Reason.unpriced:
            return (
                f"Cost: none of the {sessions} in {arm} has a recorded cost.",
                f"Have the agent record every turn's cost, {then_since}",
            )
        case Reason.not_recorded:
            return (
                f"{metric.title}: the logs of the {sessions} in {arm} record none.",
                f"Have the agent log each turn's start, end and usage, {then_since}",
            )
        case Reason.no_values:
            sent = [name for name, sums in findings.arms[key].outcomes.items() if sums.valued.n]
            alike = [name for name in sent if _plain(name) == _plain(metric.outcome or "")]
            return (
                f"{metric.title}: none of the {sessions} in {arm} has a value.",
                f"Send the outcome under the name {metric.outcome}, not {listed(alike)}."
                if alike
                else f"Send the outcome {metric.outcome} for them, under that name. {_OR_MISSING}",
            )
        case Reason.values_stopped:
            which = f"{sessions} in {arm}" if key else sessions
            so = f"though those in {other} do" if key else "so they are left out"
            return (
                f"{metric.title}: none of the {which} assigned after "
                f"{date_of(int(other_figure))} has a value, {so}.",
                f"Check the job that sends {metric.outcome}, and send what it missed. If values "
                f"take that long to come, raise `wait_days`. {_OR_MISSING}",
            )
        case Reason.scales_differ:
            return (
                f"{metric.outcome}: every value in {arm} is from 0 to 1, but the mean in {other} "
                f"is {amount(other_figure, 'count')}, so they seem to be on different scales.",
                "Send all values again, on one scale. If they are on one, multiply them by 10.",
            )
        case Reason.unfit_margin if metric.unit == "share":
            return (
                f"{metric.title}: it is a share, so any result is within a margin of {figure:g}.",
                f"For percentage points, write `{figure:g}pp`.",
            )
        case Reason.unfit_margin:
            return (
                f"{metric.title}: it has values other than 0 and 1, so `pp` does not fit it.",
                "Give its margin as a number, or as a percentage of the control's mean.",
            )
        case Reason.coverage_differs:
            return (
                f"{metric.title}: {share} of the sessions in {arm} have a value, and {other_share} "
                f"in {other}. Those without one could account for the difference.",
                "Send a value for every session, or declare what no value means with `missing`.",
            )
        case Reason.earlier_release:
            return (
                f"Cost and wall time: 0.1.0 counted {sessions} in {arm}, and did not keep what "
                "failed turns spent or how long they and unpriced turns took.",
                f"Upgrade every replica, then set `since` in {file} to the day after the upgrade.",
            )
        case Reason.open_turns_differ:
            return (
                f"{arm} has {amount(100 * figure, 'count')} hung turns in 100 sessions, and "
                f"{other} {amount(100 * other_figure, 'count')}. Their cost and time are missing.",
                f"Find out why its turns hang or crash, {then_since}",
            )
        case Reason.sessions_moved:
            return (
                f"{share} of the sessions in {arm} were later assigned another variant, and "
                f"{other_share} in {other}. Their later turns are missing.",
                f"Keep each session in its first variant, {then_since}",
            )
        case Reason.unpriced_shares_differ:
            return (
                f"Cost: {share} of the work in {arm} has no recorded cost, and {other_share} in "
                f"{other}. Priced like the rest, it changes the result.",
                "Have the agent record every turn's whole cost, or mend the failures that record "
                f"none, {then_since}",
            )
        case Reason.unrecorded_shares_differ:
            title, what = ("Tokens", "usage") if metric.unit == "tokens" else ("Time", "duration")
            return (
                f"{title}: {share} of the work in {arm} has no recorded {what}, and {other_share} "
                f"in {other}. Taken to be like the rest, it changes the result.",
                f"Have the agent log each turn's start, end and usage, {then_since}",
            )
        case Reason.failure_rates_differ:
            return (
                f"{metric.title}: {share} of the turns in {arm} failed or were cancelled, and "
                f"{other_share} in {other}. Those may only have been cut short.",
                f"Find out why those turns do not complete, {then_since}",
            )
        case Reason.cached_tokens_differ:
            return (
                f"{metric.title}: the {amount(figure, 'tokens')} of {arm} seem to leave out its "
                f"{amount(other_figure, 'tokens')} cached tokens, unlike those of {other}.",
                f"Have both arms log input tokens with the cached ones included, {then_since}",
            )


def _plain(name: str) -> str:
    """Without what a spreadsheet's header tends to add to an outcome's name."""
    return name.casefold().removeprefix(OUTCOME_METRIC)


def left_out_note(summary: Summary, findings: Findings, names: Mapping[str, str]) -> Iterator[str]:
    """Of the sessions that an analysis by user has no bucket for."""
    parts = [
        f"{lacking:,} of {arm.sessions:,} in {names[key]}"
        for key, arm in summary.sums.items()
        if (lacking := arm.sessions - findings.arms[key].sessions) > 0
    ]
    unnamed = "name no user, " if summary.design.unit == "user_or_unknown" else ""
    if parts:
        yield (
            f"Users are the unit, so sessions whose user is not on record are left out: "
            f"{listed(parts)}. They {unnamed}were counted by 0.1.0 or by a replica with no sums by "
            "user, or had expired when the config last changed."
        )


def coverage_notes(
    metrics: Iterable[Metric], arms: Mapping[str, ArmSums], names: Mapping[str, str]
) -> Iterator[str]:
    """One for each metric that covers fewer sessions than its arms have."""
    for metric in metrics:
        covered = {key: arm.covered(metric.ratio) for key, arm in arms.items() if arm.sessions}
        if any(count < arms[key].sessions for key, count in covered.items()):
            parts = [
                f"{n:,} of {arms[key].sessions:,} in {names[key]}" for key, n in covered.items()
            ]
            yield f"{metric.title} covers only some sessions: {listed(parts)}."
