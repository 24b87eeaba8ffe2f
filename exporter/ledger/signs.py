"""Signs of trouble that sessions can be listed by.

No index holds them, so they cost the fold nothing. SQL passes over the rows whose JSON cannot
have the sign, and the few others are decoded and checked.
"""

from collections.abc import Callable
from typing import NamedTuple

from exporter.core.counters import FAILURE_CODE, TOOL_ERROR, UNKNOWN, by_name
from exporter.core.metrics import error_turns
from exporter.core.plan import Plan
from exporter.core.session import Membership, Session

_ESCAPES = str.maketrans({character: f"[{character}]" for character in "*?["})


class Sign(NamedTuple):
    patterns: tuple[str, ...]  # for GLOB: the JSON of a session that has it matches one of them
    is_in: Callable[[Session, str, Membership], object]  # since it joined that experiment


def tool_errors(tool: str | None = None) -> Sign:
    return _counted("toolErrors" if tool is None else TOOL_ERROR + tool)


def failure_code(code: str) -> Sign:
    if code != UNKNOWN:
        return _counted(FAILURE_CODE + code)

    def is_in(session: Session, _: str, membership: Membership) -> bool:
        counts = session.folded_for(membership)
        named = (n for name, n in by_name(FAILURE_CODE, counts).items() if name != UNKNOWN)
        return error_turns(counts) > sum(named)

    return Sign((_above_zero("turnFailures"),), is_in)


def hung_turns(plan: Plan) -> Sign:
    def is_in(session: Session, experiment: str, membership: Membership) -> int:
        return session.hung_turns(plan.thresholds_of(experiment).hung_turn_seconds, membership)

    # A turn that had hung when its session left still counts, even if it has ended since.
    return Sign((_above_zero("openTurns"), '*departures":*'), is_in)


def _counted(key: str) -> Sign:
    return Sign((_above_zero(key),), lambda session, _, m: session.folded_for(m).get(key))


def _above_zero(key: str) -> str:
    return f'*{key.translate(_ESCAPES)}":[1-9]*'
