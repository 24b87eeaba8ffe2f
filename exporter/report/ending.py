"""That an experiment has ended, and how."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from exporter.analysis.evidence import Design
from exporter.analysis.stop import Stop
from exporter.report.numbers import moment_text


class Ending(Struct):
    by: Literal["force", "auto_stop"]
    variant: str  # the one that is served
    text: str
    stop: Stop | None  # `force` may overrule it


def ending(design: Design, names: Mapping[str, str]) -> Ending | None:
    if (variant := design.forced) is None:
        return None
    served = f"{names.get(variant, variant)} to every session that asks"
    if (stop := design.stop) is None or design.force is not None:
        text = (
            f"This experiment has ended: `force` serves {served}. Their later turns do not count."
        )
        return Ending("force", variant, text, stop)
    text = (
        f"This experiment has ended: `auto_stop` has served {served} since {moment_text(stop.at)}. "
        f"The evidence then, from {sum(stop.sessions.values()):,} sessions: {stop.evidence} "
        f"To run it again, set `since` to a day after {stop.at.date()}."
    )
    return Ending("auto_stop", variant, text, stop)
