import subprocess
import sys
from datetime import UTC, datetime

import pytest

from exporter import Recorder, UserError
from exporter.config.loader import ConfigLoader
from exporter.config.settings import Price
from exporter.core.problems import Dropped, Problems
from exporter.report.document import experiment_results
from exporter.report.layout import blocks
from exporter.sources.prices import Prices

AT = datetime(2026, 3, 1, tzinfo=UTC)
OWN = {"ours": {"input": 2, "output": 10, "cache_read": 1}, "local": {"input": 0, "output": 0}}
TOKENS = {"inputTokens": 1000, "outputTokens": 100, "cacheReadTokens": 400}
DOLLARS = 0.0026  # of those tokens, from "ours"


def end_turn(rig, cost):
    log = rig.log().start()
    log.append(log.line("turn.completed", {"usage": TOKENS, "cost": cost}, "turn_1"))
    return rig.start(prices=OWN)


def costs(scrape):
    return [
        scrape(f"{name}_total") for name in ("cost_usd", "estimated_cost_usd", "unpriced_turns")
    ]


@pytest.mark.parametrize(
    ("cost", "expected"),
    [
        ({"model": "ours"}, [DOLLARS, DOLLARS, 0]),
        ({"model": "gateway/ours", "totalUsd": 0}, [DOLLARS, DOLLARS, 0]),
        ({"model": "ours", "totalUsd": 0.5}, [0.5, 0, 0]),
        ({"model": "local", "totalUsd": 0}, [0, 0, 0]),
        ({"totalUsd": 0}, [0, 0, 1]),
    ],
    ids=["no cost", "a false zero", "a recorded cost", "a free model", "no model"],
)
def test_a_log_that_names_its_model_is_priced(rig, cost, expected):
    assert costs(end_turn(rig, cost)) == expected


def test_results_say_that_a_cost_is_estimated(rig):
    end_turn(rig, {"model": "ours"})
    assert '"costText":"$0.00260 (estimated)"' in rig.client().get("/v1/abs").text


@pytest.mark.slow
def test_an_unknown_model_stays_unpriced_and_is_named(rig, caplog):
    assert costs(end_turn(rig, {"model": "home-made", "totalUsd": 0})) == [0, 0, 1]
    assert "'home-made'" in caplog.text


@pytest.mark.parametrize(("last", "unpriced"), [("local", 0), (None, 1)])
def test_a_recorded_turn_is_priced_call_by_call(rig, last, unpriced):
    rig.declare("variants: {a: {}, b: {}}\nsplit: {by: always, variant: b}")
    with Recorder(rig.root, rig.config).session("ses_1").turn() as turn:
        turn.usage(input_tokens=1000, output_tokens=100, cache_read_tokens=400, model="ours")
        turn.usage(input_tokens=5, cost_usd=1, model="ours")
        turn.usage(input_tokens=5, cost_usd=0, model=last)
    assert costs(rig.start(prices=OWN)) == [1 + DOLLARS, DOLLARS, unpriced]


def test_input_that_is_less_than_the_cached_tokens_cannot_include_them():
    prices = Prices({"m": Price(2, 10, cache_read=1)})
    assert prices.estimate("m", (10, 0, 400, 100), AT, Problems()) == (20 + 400 + 200) * 1000


@pytest.mark.slow
@pytest.mark.parametrize("prompt", [3000, 300_000])
@pytest.mark.parametrize("model", ["gpt-4o", "claude-sonnet-4-5", "gemini-2.5-pro"])
@pytest.mark.parametrize("prefix", ["", "openai/"])
def test_an_estimate_is_the_librarys_own_sum(model, prompt, prefix):
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=prompt, output_tokens=500, cache_read_tokens=1000, cache_write_tokens=200
    )
    dollars = calc_price(usage, model, genai_request_timestamp=AT).total_price
    tokens = prompt, 500, 1000, 200
    assert Prices({}).estimate(prefix + model, tokens, AT, Problems()) == dollars * 10**9


@pytest.mark.slow
def test_many_short_calls_are_not_priced_as_one_long_one():
    def estimate(tokens, **options):
        return Prices({}).estimate("gemini-2.5-pro", (tokens, 0, 0, 0), AT, Problems(), **options)

    assert estimate(300_000, is_one_call=False) == 20 * estimate(15_000) < estimate(300_000)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "host"),
    [
        ("text-embedding-3-small", "openai"),
        ("models/gemini-2.5-flash", "google"),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", "aws"),
    ],
)
def test_a_name_that_only_one_host_uses_gets_its_price(model, host):
    names = model, f"{host}/{model.removeprefix('models/')}"
    bare, hosted = (Prices({}).estimate(name, (1000, 0, 0, 0), AT, Problems()) for name in names)
    assert bare == hosted > 0


@pytest.mark.slow
def test_a_model_on_an_unknown_host_does_not_get_its_makers_price():
    problems = Problems()
    assert Prices({}).estimate("my-gpu/deepseek-r1", (9, 9, 0, 0), AT, problems) is None
    assert list(problems) == [Dropped.unknown_model]


def test_a_wrong_price_is_refused(tmp_path):
    (tmp_path / "exporter.yaml").write_text("prices: {ours: {input: .5}}")
    with pytest.raises(UserError, match=r"prices.*output"):
        ConfigLoader(tmp_path, {}).load()


@pytest.mark.slow
def test_nothing_large_is_imported_before_it_is_needed():
    code = "import sys, exporter.sidecar; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"genai_prices", "google.protobuf"}.isdisjoint(modules)


def test_a_report_says_that_a_mean_cost_is_estimated(rig):
    rig.declare("variants: {a: {}, b: {}}")
    end_turn(rig, {"model": "ours"})
    results = experiment_results(rig.snapshot, rig.sidecar.config.declared.experiments, rig.now)
    assert "Cost per session (estimated)" in str(list(blocks(results)))
