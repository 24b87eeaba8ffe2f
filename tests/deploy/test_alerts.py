"""Each alert, firing and staying quiet under `promtool test rules`."""

import json
import math
import re

import pytest

from tests.deploy.helm import CHART
from tests.deploy.tools import succeed
from tests.support.process import require

RULES = CHART / "files" / "alerts.yaml"
ONE = 'job="ab-exporter", instance="one"'
TWO = 'job="ab-exporter", instance="two"'
ANNOTATED = 'job="pods", instance="one"'
ON, OFF, RISING, ENDED = "1x60", "0x60", "0+1x60", "1x30 stale"  # a sample a minute, for an hour


def own(labels=ONE, **values):
    return {f"ab_exporter_{name}{{{labels}}}": series for name, series in values.items()}


def arm(replica, variant, agent="", **values):
    labels = f'instance="{replica}", ledger="{replica}", agent="{agent}", variant="{variant}"'
    return {f'agent_ab_{name}{{experiment="e", {labels}}}': v for name, v in values.items()}


def turns(replica, variant, total, failed, cancelled=0, agent=""):
    """So many in the hour."""
    counts = {"turns": total, "turn_failures": failed, "turn_cancellations": cancelled}
    values = {f"{name}_total": f"0+{count / 60}x60" for name, count in counts.items()}
    return arm(replica, variant, agent, **values)


def split(replica, sessions, shares=(0.5, 0.5), mismatch=OFF):
    series = {f'agent_ab_sample_ratio_mismatch{{experiment="e", ledger="{replica}"}}': mismatch}
    for variant, count, share in zip("abc", sessions, shares, strict=False):
        series |= arm(
            replica, variant, analysis_sessions=f"{count}x60", variant_share=f"{share}x60"
        )
    return series


def decided(replica, status, scope="replica", values=ON):
    labels = f'experiment="e", instance="{replica}", ledger="{replica}"'
    series = {f"agent_ab_analysis_info{{{labels}}}": values}
    for each in ("ship", "stop", "wait"):
        name = f'agent_ab_decision{{{labels}, variant="b", scope="{scope}", status="{each}"}}'
        series[name] = values if each == status else OFF
    return series


def decisions(status):
    others = decided(2, "wait")
    return {
        "the only replica": (decided(1, status), 1),
        "it waits": (decided(1, "wait"), 0),
        "one replica of two": (decided(1, status) | others, 0),
        "the other has stopped": (decided(1, status) | decided(2, "wait", values="1x9 stale"), 0),
        "the fleet": (decided(1, status, "fleet") | decided(2, status, "fleet") | others, 1),
        "the fleet disagrees": (decided(1, status) | decided(1, "wait", "fleet"), 0),
    }


def stopped(replica, values=ON):
    return arm(replica, "b", auto_stop_timestamp_seconds=values)


def again(series):
    """The same series, through a second job."""
    return series | {name.replace("{", '{job="second", '): v for name, v in series.items()}


def up(labels, series):
    return {f"up{{{labels}}}": series}


def volume(size, free):
    """In MiB."""
    return own(volume_size_bytes=f"{size << 20}x60", volume_free_bytes=f"{free << 20}x60")


def otlp(errors, exports):
    return own(f'{ONE}, kind="otlp"', errors_total=errors) | own(otlp_exports_total=exports)


# For each alert and each situation: the series, and how many alerts they should give.
CASES = {
    "AbVariantShouldStop": decisions("stop"),
    "AbVariantCanShip": decisions("ship"),
    "AbAutoStopped": {
        "on two replicas": (stopped(1) | stopped(2), 1),
        "lifted": (stopped(1, ENDED), 0),
    },
    "AbExporterDown": {
        "one of two never answered": (up(ONE, OFF) | up(TWO, ON), 1),
        "an annotated pod stopped": (
            up(ANNOTATED, "1x30 0x29") | own(ANNOTATED, build_info=ENDED), 1),
        "another program is down": (up(ANNOTATED, OFF), 0),
        "a restart": (up(ONE, "1x57 0x2"), 0),
    },
    "AbExporterGone": {
        "no replica is left": (own(build_info=ENDED), 1),
        "scaled in": (own(build_info=ENDED) | own(TWO, build_info=ON), 0),
        "it is only down": (own(build_info=ENDED) | up(ONE, "1x30 0x29"), 0),
    },
    "AbExporterStuck": {
        "one of two": (own(stuck=ON) | own(TWO, stuck=OFF), 1),
        "a moment": (own(stuck="0x58 1 1"), 0),
    },
    "AbExporterConfigInvalid": {
        "invalid": (own(config_valid=OFF), 1),
        "mended": (own(config_valid="0x50 1x9"), 0),
    },
    "AbExporterBehind": {
        "falling behind": (own(lag_seconds="0+60x60"), 1),
        "a short replay": (own(lag_seconds="0x55 60+60x4"), 0),
    },
    "AbExporterDroppingInput": {
        "steadily": (own(dropped_total=RISING), 1),
        "one bad line": (own(dropped_total="0x46 1x13"), 0),
    },
    "AbExporterCannotRead": {
        "the wrong UID": (own(unreadable_sessions="7x60"), 1),
        "a moment": (own(unreadable_sessions="0x58 1 1"), 0),
    },
    "AbExporterRootUnreadable": {
        "one of two": (own(unreadable_roots=ON) | own(TWO, unreadable_roots=OFF), 1),
        "the agent has yet to make it": (own(unreadable_roots="0x55 1x4"), 0),
    },
    "AbExporterSetAside": {
        "it hangs again at each try": (own(set_aside="1x49 0 1x8 0"), 1),
        "one slow call": (own(set_aside="0x45 1x9 0x4"), 0),
    },
    "AbExporterVolumeFilling": {
        "before samples give way": (volume(1024, free=330), 1),
        "half empty": (volume(1024, free=512), 0),
        "a large disk that others use": (volume(500_000, free=20_000), 0),
        "not measured yet": (volume(0, free=0), 0),
    },
    "AbExporterOtlpFailing": {
        "beside a replica that works": (
            otlp(RISING, OFF) | own(TWO, otlp_exports_total=RISING), 1),
        "some succeed": (otlp(RISING, RISING), 0),
    },
    "AbExporterCountedTwice": {
        "two jobs": (again(arm(1, "a", sessions_total=ON) | arm(1, "b", sessions_total=ON)), 1),
        "two replicas": (arm(1, "a", sessions_total=ON) | arm(2, "a", sessions_total=ON), 0),
    },
    "AbLabelTaken": {
        "the pod has a variant": (
            {'agent_ab_sessions_total{variant="canary", exported_variant="a"}': ON}, 1),
        "the pod has a name": ({'agent_ab_custom_total{name="bot", exported_name="n"}': ON}, 1),
        "a name, and no rule that needs one": ({'agent_ab_sessions_total{name="bot"}': ON}, 0),
    },
    "AbNoAssignments": {
        "none": (own(sessions=ON, ready=ON, arms=OFF), 1),
        "another replica has some": (own(sessions=ON, ready=ON, arms=OFF) | own(TWO, arms=ON), 0),
        "no sessions": (own(sessions=OFF, ready=ON, arms=OFF), 0),
        "replaying": (own(sessions=ON, ready=OFF, arms=OFF), 0),
    },
    "AbArmFailing": {
        "only the replicas together show it": (
            turns(1, "a", 60, 1) | turns(1, "b", 60, 18)
            | turns(2, "a", 60, 1) | turns(2, "b", 60, 18), 1),
        "the others never fail": (turns(1, "a", 900, 0) | turns(1, "b", 100, 30), 1),
        "cancellations": (turns(1, "a", 500, 5) | turns(1, "b", 500, 200, cancelled=195), 0),
        "an outage hits both": (turns(1, "a", 500, 200) | turns(1, "b", 500, 250), 0),
        "the larger arm has more": (turns(1, "a", 9500, 950) | turns(1, "b", 500, 50), 0),
        "few turns": (turns(1, "a", 500, 5) | turns(1, "b", 6, 3), 0),
        "nothing to compare with": (turns(1, "a", 6, 0) | turns(1, "b", 500, 100), 0),
        "two agents": (turns(1, "a", 500, 5, agent="x") | turns(1, "b", 500, 200, agent="y"), 0),
    },
    "AbSampleRatioMismatch": {
        "only the replicas together show it": (split(1, (500, 600)) | split(2, (500, 600)), 1),
        "one replica alone shows it": (
            split(1, (100, 200), mismatch=ON) | split(2, (200, 100)), 1),
        "a rollout lost half its treatment": (split(1, (9500, 250), (0.95, 0.05)), 1),
        "the same replica twice": (again(split(1, (500, 600))), 0),
        "the replicas even out": (split(1, (500, 600)) | split(2, (600, 500)), 0),
        "a rollout": (split(1, (9480, 520), (0.95, 0.05)), 0),
        "an arm of weight zero": (split(1, (500, 510, 300), (0.5, 0.5, 0)), 0),
        "no sessions": (split(1, (0, 0)), 0),
    },
}  # fmt: skip


def check(folder, *tests):
    """Each test is a name, the series, an expression, and its value after the hour."""
    groups = [
        {
            "name": name,
            "interval": "1m",
            "input_series": [{"series": s, "values": values} for s, values in series.items()],
            "promql_expr_test": [
                {"expr": expr, "eval_time": "1h", "exp_samples": [{"labels": "{}", "value": value}]}
            ],
        }
        for name, series, expr, value in tests
    ]
    (folder / "test.yaml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": groups}))
    succeed(require("promtool"), "test", "rules", folder / "test.yaml")


@pytest.mark.parametrize("alert", re.findall(r"alert: (\w+)", RULES.read_text()))
def test_it_fires_and_stays_quiet(tmp_path, alert):
    cases = CASES[alert]
    assert {count for _, count in cases.values()} == {0, 1}
    firing = f'count(ALERTS{{alertname="{alert}", alertstate="firing"}}) or vector(0)'
    check(tmp_path, *((name, series, firing, count) for name, (series, count) in cases.items()))


@pytest.mark.parametrize(
    ("sessions", "shares"),
    [((1000, 1200), (0.5, 0.5)), ((990, 0), (0.99, 0.01)), ((700, 220, 60), (0.7, 0.2, 0.1))],
)
def test_the_fleets_bayes_factor_is_close_to_the_exact_one(tmp_path, sessions, shares):
    exact = math.lgamma(100) - math.lgamma(100 + sum(sessions))
    for count, share in zip(sessions, shares, strict=True):
        exact += math.lgamma(100 * share + count) - math.lgamma(100 * share)
        exact -= count * math.log(share)
    error = f"abs(sum(experiment:agent_ab_sample_ratio:log_bayes_factor) - {exact})"
    check(tmp_path, ("close", split(1, sessions, shares), f"{error} < bool 0.1", 1))


def test_every_series_that_a_rule_reads_is_exported(rig, serve):
    rig.declare(
        "variants: {a: {}, b: {}}\nsplit: {by: random}\nderive: {n: {event: scored}}\n"
        "decision: {goal: costUsdPerSession}"
    )
    rig.log().start().turn(errors=1)
    exported = {sample.name for sample in serve().ready().scrape().samples}
    read = set(re.findall(r"(?<![:\w])(?:agent_ab|ab_exporter)_\w+", RULES.read_text()))
    # These are there only when OTLP is on, and after a stop.
    rare = {"ab_exporter_otlp_exports_total", "agent_ab_auto_stop_timestamp_seconds"}
    assert read - exported == rare
