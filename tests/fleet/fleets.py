"""Sessions shared out among three replicas, and a way to compare results."""

import json
import random
from datetime import timedelta

from click.testing import CliRunner
from pytest import approx

from exporter.cli import main
from tests.support.logs import START, USAGE
from tests.support.rig import Folders

# What only a fleet has, and what no series holds. A decision's `action` needs the config's split.
_DIFFER = (
    "fleet",
    "action",
    "history",
    "toolCallsByTool",
    "failuresByCode",
    "costUsdByModel",
    "turnTime",
)
SESSIONS = 180
EXPERIMENT = """
variants: {a: {label: First}, b: {}}
split: {by: random}
alpha: 0.1
derive:
  score: {event: scored, value: data.score}
"""


def write_session(folders, number, day):
    rng = random.Random(number)
    log = folders.log(f"ses_{number}", agent="bot", start=START + timedelta(day))
    variant = rng.choice("ab")
    log.start({"exp": variant, 'found "it"\n': rng.choice(["new", "stable", None])})
    for _ in range(rng.randint(1, 2)):
        log.append(log.line("scored", {"score": rng.uniform(-1, 2)})).turn(
            tools=rng.randint(1, 4),
            errors=rng.random() < 0.2,
            status="error" if rng.random() < 0.05 else None,
            cost=rng.lognormvariate(-3 if variant == "a" else -2, 0.5),
            usage=USAGE | {"outputTokens": rng.randrange(1000)},
        )


class Fleet:
    """Three roots with a third of the sessions each, and one that has them all."""

    def __init__(self, base, make_part=Folders):
        self.whole = Folders(base / "whole")
        self.parts = [make_part(base / name) for name in "012"]
        self.declare(EXPERIMENT)
        rng = random.Random(1)
        for number in range(SESSIONS):
            # The first replica's sessions end early, so it thins its days out differently.
            self.write(number, number % 3, rng.randrange(90 if number % 3 else 40))

    def declare(self, text):
        for folders in (self.whole, *self.parts):
            folders.declare(text)

    def write(self, number, part, day):
        for folders in (self.whole, self.parts[part]):
            write_session(folders, number, day)

    def expected(self):
        return experiments("--state-root", self.whole.root, "--config", self.whole.config)


def experiments(*flags):
    done = CliRunner().invoke(main, ["report", "--format", "json", *map(str, flags)])
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)["experiments"]


def assert_same(found, expected):
    """Sums that have been through Prometheus are floats."""
    assert _leaves(found) == {
        place: approx(leaf, rel=1e-9) if isinstance(leaf, float) else leaf
        for place, leaf in _leaves(expected).items()
    }


def _leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    parts = (_leaves(item, (*path, key)) for key, item in items if key not in _DIFFER)
    return {place: leaf for part in parts for place, leaf in part.items()}
