"""Costs by model and failures by code."""

from tests.support.spans import agent, exception, model, trace


def variant(rig):
    return rig.client("secret").get("/v1/abs").json["experiments"][0]["variants"][1]


def test_recorded_and_estimated_costs_go_to_their_models(rig):
    rig.enroll()
    rig.count(trace(agent(model(name="own", cost=0.5), model(), model(name="unlisted"), model())))
    assert variant(rig)["costUsdByModel"] == {"own": 0.5, "gpt-4o": 0.02}


def test_a_failure_has_its_exceptions_type_as_its_code(rig):
    rig.enroll()
    for name in ("httpx.ReadTimeout", "the user said CANARY", "CancelledError"):
        rig.count(trace(agent(model(), error=name, events=[exception(name)])))
    assert variant(rig)["failuresByCode"] == {"httpx.ReadTimeout": 1, "other": 1}


def test_a_failure_that_proves_to_be_a_cancellation_loses_its_code(rig):
    rig.enroll()
    stopped = model(finish="cancelled")
    late, root = trace(agent(stopped, error="Timeout", events=[exception("Timeout")]))
    rig.count([root])
    assert variant(rig)["failuresByCode"] == {"Timeout": 1}
    rig.count([late])
    assert variant(rig)["failuresByCode"] == {}
