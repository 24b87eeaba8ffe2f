"""An automation's JSON as an experiment's declaration."""

import json
from pathlib import Path

import pytest

from exporter.config.folder import load_experiments
from exporter.errors import UserError


def variant(name, **changes):
    return {"name": name, "weight": 1, "plugins": [{"source": "github:o/r"}]} | changes


CONFIG = {"experiment_id": "exp", "variants": [variant("a", model=None), variant("b", weight=3)]}


def load(content):
    content = content if isinstance(content, bytes) else json.dumps(content).encode()
    return load_experiments({Path("ab/file.json"): content}).experiments


def test_a_request_declares_variants_plugins_and_models_under_its_experiment_id():
    plugins = [{"source": "github:o/r", "ref": "v2", "repo_path": "review"}]
    request = CONFIG | {
        "name": "Nightly review",
        "prompt": "CANARY",
        "trigger": {"type": "cron"},
        "model": "small",
        "variants": [variant("a"), variant("b", model="large", plugins=plugins)],
    }
    experiment = load(request)["exp"]
    a, b = experiment.variants.values()
    assert (a.model, b.model) == ("small", "large")
    assert (b.plugins[0].ref, b.plugins[0].repo_path) == ("v2", "review")
    assert "CANARY" not in repr(experiment)


@pytest.mark.parametrize(("weight", "mismatch"), [(1, True), (9, False)])
def test_the_weights_are_what_the_sample_ratio_is_checked_against(rig, weight, mismatch):
    variants = [variant("a"), variant("b", weight=weight)]
    rig.declare(json.dumps(CONFIG | {"variants": variants}), "config.json")
    for number in range(60):
        rig.conversation(number, {"experimentid": "exp", "variant": "b" if number % 10 else "a"})
    rig.start()
    (experiment,) = rig.client().simulate_get("/v1/abs").json["experiments"]
    assert experiment["analysis"]["sampleRatio"]["mismatch"] is mismatch


def test_our_own_settings_may_stand_beside_openhands():
    experiment = load(CONFIG | {"control": "b", "derive": {"n": {"event": "ActionEvent"}}})["exp"]
    assert (experiment.control, list(experiment.derive)) == ("b", ["n"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_it_may_be_saved_as_windows_does(encoding):
    assert list(load(json.dumps(CONFIG).encode(encoding))) == ["exp"]


def second(**changes):
    return {"variants": [variant("a"), variant("b") | changes]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"variants": None, "plugins": [{"source": "s"}]}, "`plugins` alone is no A/B test"),
        ({"plugins": [{"source": "s"}]}, "plugins: cannot stand beside `variants`"),
        ({"experiment_id": None}, "needs `experiment_id`"),
        ({"experiment_id": ""}, "experiment_id: must not be empty"),
        ({"experiment_id": "x" * 201}, "experiment_id: .* over 200"),
        ({"variants": [variant("a")]}, "2 to 10, not 1"),
        ({"variants": [variant(str(n)) for n in range(11)]}, "2 to 10, not 11"),
        (second(name="a"), "another variant is named 'a'"),
        (second(name="x" * 101), r"variants\[1\].name: .*100"),
        (second(weight=0), r"variants\[1\].weight: .*>= 1"),
        (second(weight=0.5), r"variants\[1\].weight: expected `int`"),
        (second(plugins=[]), r"variants\[1\].plugins: .*>= 1"),
        (second(plugins=[{"ref": "v1"}]), r"plugins\[0\]: needs `source`"),
        (second(plugins=[{"source": "s", "repo_path": "../x"}]), "repo_path: must be a relative"),
        (second(model="openai/gpt"), r"variants\[1\].model: "),
        (second(wieght=1), "did you mean 'weight'"),
        ({"contrl": "b"}, "did you mean 'control'"),
        ({"split": {"holdout": 0.1}}, "split: has no place"),
    ],
)
def test_a_mistake_is_named_with_its_place(changes, message):
    with pytest.raises(UserError, match=f"^ab/file.json: .*{message}"):
        load(CONFIG | changes)


def test_broken_json_is_named_by_its_line():
    with pytest.raises(UserError, match=r"file\.json:2: invalid JSON"):
        load(b'{"experiment_id": "exp",\n "variants": CANARY}')
