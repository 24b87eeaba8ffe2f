"""Sessions drawn in bulk from a fixed population, whose true means are therefore known exactly."""

import random
from collections import Counter
from dataclasses import dataclass
from functools import cache
from math import exp
from statistics import NormalDist

from benchmarks.biases import OUTCOME
from benchmarks.simulation import looks
from exporter.analysis.evidence import ArmSums
from exporter.analysis.outcomes import OutcomeSums, outcome_ratios
from exporter.core.counters import NANO
from exporter.core.metrics import Thresholds, built_in_ratios
from exporter.core.sums import Ratio, Sums, sums_of

_SIZE = 2000
_RATIOS = [*built_in_ratios(Thresholds()), Ratio(OUTCOME, OUTCOME, "costUsd")]
_BYTES = 12  # for each sum


@dataclass(frozen=True)
class Population:
    """Each session has one turn, with a lognormal cost and time. A failed one records its cost."""

    price: float = 1
    slowness: float = 1
    sigma: float = 1
    successes: float = 0.66
    failures: float = 0

    def sessions(self):
        rng = random.Random(0)
        normal = [NormalDist(0, self.sigma).inv_cdf((n + 0.5) / _SIZE) for n in range(_SIZE)]
        sizes = [exp(z - self.sigma**2 / 2) for z in normal]
        columns = [rng.sample(range(_SIZE), _SIZE) for _ in range(4)]
        for cost, time, success, failure in zip(*columns, strict=True):
            has_failed, elapsed = failure < round(self.failures * _SIZE), 1e7 * sizes[time]
            yield {
                "turns": 1,
                "costUsd": round(1e8 * sizes[cost] * self.price),
                "wallTimeMs": round(elapsed * self.slowness),
                "failedTimeMs": round(elapsed * self.slowness) * has_failed,
                "turnFailures": int(has_failed),
                OUTCOME: NANO * (success < round(self.successes * _SIZE)),
            }


def drawn_arms(populations, weights, sessions, rng):
    """The arms' sums at each look. `populations` has each variant's, by its key."""
    pools = {key: _packed(population) for key, population in populations.items()}
    totals, before = dict.fromkeys(pools, 0), 0
    for seen in looks(sessions):
        for key, count in Counter(rng.choices(list(pools), weights, k=seen - before)).items():
            totals[key] += sum(rng.choices(pools[key], k=count))
        before = seen
        yield {key: _unpacked(total) for key, total in totals.items()}


@cache
def _packed(population):
    """All of a session's sums lie side by side in one integer, so that one addition adds them."""
    every = (sums_of(_RATIOS, [counts]) for counts in population.sessions())
    fields = ([n for ratio in _RATIOS for n in sums[ratio.key]] for sums in every)
    return [int.from_bytes(b"".join(n.to_bytes(_BYTES) for n in row)) for row in fields]


def _unpacked(total):
    data = total.to_bytes(_BYTES * len(Sums._fields) * len(_RATIOS))
    fields = iter([int.from_bytes(data[at : at + _BYTES]) for at in range(0, len(data), _BYTES)])
    rows = zip(*[fields] * len(Sums._fields), strict=True)
    ratios = {ratio.name: Sums(*row) for ratio, row in zip(_RATIOS, rows, strict=True)}
    valued = ratios.pop(OUTCOME)
    outcomes = {OUTCOME: OutcomeSums(valued, ratios["costUsd"], highest=NANO)}
    return ArmSums(valued.n, ratios | outcome_ratios(outcomes, {}), {(0, 1): valued.n}, outcomes)
