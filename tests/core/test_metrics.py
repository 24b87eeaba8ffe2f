"""A new row in the table of metrics is worked out from the stored sessions."""

import shutil
from datetime import UTC, datetime

import pytest

from exporter.core import metrics
from exporter.core.metrics import Metric
from exporter.ledger.database import remove
from exporter.ledger.schema import FILE
from tests.ledger.test_formats import FORMATS
from tests.support.logs import USAGE

CACHED = Metric(
    "cached", "Cache reads per tool call", "tokens", None, "cacheReadTokens", "toolCalls"
)
FAILED_TIME = Metric(
    "failedTime", "Failed time per turn", "ms", None, "failedTimeMs", "turns", 1000
)


@pytest.fixture
def add_row(monkeypatch):
    return lambda row: monkeypatch.setattr(metrics, "METRICS", (*metrics.METRICS, row))


@pytest.fixture
def format_1(rig):
    """Arm `a` has three sessions, and only the log of `ses_kept`."""
    shutil.copytree(FORMATS / "1", rig.root.parent, dirs_exist_ok=True)
    rig.now = datetime(2027, 1, 4, tzinfo=UTC).timestamp()


def analysis(rig):
    return rig.client().simulate_get("/v1/abs").json["experiments"][0]["analysis"]


def means(rig):
    return analysis(rig)["arms"][0]["means"]


def test_a_new_ratio_is_right_for_sessions_whose_logs_are_gone(rig, add_row, tmp_path):
    for number in range(120):
        log = rig.log(f"ses_{number}").start({"exp": "ab"[number % 2]})
        log.turn(tools=1 + number % 3, usage=USAGE | {"cacheReadTokens": number * (1 + number % 2)})
    rig.start()
    away = (rig.root / "sessions").rename(tmp_path / "away")
    rig.settle()
    add_row(CACHED)
    assert rig.start()("ab_exporter_read_bytes_total") == 0
    found = analysis(rig)
    assert [arm["means"]["cached"] for arm in found["arms"]] == [29.5, 60]
    assert all(c["interval"] for c in found["comparisons"] if c["metric"] == "cached")

    away.rename(rig.root / "sessions")
    rig.close()
    remove(rig.data / FILE)
    rig.start()
    assert analysis(rig) == found


def test_a_new_ratio_is_right_for_rows_of_format_1(rig, add_row, format_1):
    add_row(CACHED)
    scrape = rig.start()
    per_call = scrape("cache_read_tokens_total") / scrape("tool_calls_total")
    assert (means(rig)["cached"], scrape("ab_exporter_read_bytes_total")) == (per_call, 0)
    assert per_call > 0


def test_a_count_that_format_1_lacks_is_unknown_and_never_zero(rig, add_row, format_1):
    add_row(FAILED_TIME)
    rig.start()
    assert means(rig)["failedTime"] is None
    kept = rig.log("ses_kept")
    kept.index = 14
    kept.append(kept.line("turn.failed", turn="turn_3"))
    rig.log("ses_new").start().turn().turn(status="error")
    assert rig.settle()("turn_failures_total") == 3
    assert means(rig)["failedTime"] == 3000 / 2


def test_expired_sessions_stay_in_the_old_ratios_and_are_not_in_a_new_one(rig, add_row):
    expired, kept = rig.log("ses_expired").start().turn(tools=7), rig.log().start().turn(tools=1)
    rig.start(session_retention_days=1)
    shutil.rmtree(expired.path.parent)
    rig.settle()
    rig.settle(seconds=2 * 86_400)
    before = means(rig)
    add_row(CACHED)
    rig.start()
    assert (means(rig), before["toolCallsPerTurn"]) == (before | {"cached": 80}, 4)
    kept.turn(tools=3)
    rig.settle()
    assert (means(rig)["cached"], means(rig)["toolCallsPerTurn"]) == (160 / 4, 11 / 3)
