import math
import random
from collections import Counter

import pytest

from exporter import (
    SplitContext,
    UserError,
    define_ab,
    split_always,
    split_by_random,
    split_by_session_hash,
    split_if,
    split_none,
)
from exporter.config.enrollment import EnrollmentRequest, choose_arms
from exporter.config.splits import parse_split

IDS = [f"ses_{number}" for number in range(100_000)]
FEW = IDS[:2000]


def arms(split, ids=FEW, experiment="exp", variants=("a", "b", "c"), **known):
    shared = {"agent": None, "channel_id": None, "attributes": {}} | known
    shared |= {"experiment": experiment, "variants": variants}
    return [split(SplitContext(session_id=session_id, **shared)) for session_id in ids]


def fits(observed, shares):
    """Pearson's test at p = 0.001, for 3 degrees of freedom."""
    assert len(shares) == 4 and observed.keys() == shares.keys()
    expected = {key: share * observed.total() for key, share in shares.items()}
    return sum((observed[key] - n) ** 2 / n for key, n in expected.items()) < 16.27


@pytest.mark.parametrize("make", [split_by_session_hash, split_by_random])
def test_shares_match_the_weights_and_the_holdout(make, monkeypatch):
    monkeypatch.setattr(random, "SystemRandom", lambda seeded=random.Random(1): seeded)  # noqa: B008
    observed = Counter(arms(make({"a": 7, "b": 2, "c": 1}, holdout=0.2), IDS))
    assert fits(observed, {"a": 0.56, "b": 0.16, "c": 0.08, None: 0.2})
    assert not fits(observed, {"a": 0.55, "b": 0.17, "c": 0.08, None: 0.2})


@pytest.mark.parametrize(("experiment", "salt"), [("other", ""), ("exp", "again")])
def test_another_experiment_or_salt_is_independent(experiment, salt):
    first = arms(split_by_session_hash(), IDS, variants=("a", "b"))
    second = arms(split_by_session_hash(salt=salt), IDS, experiment, ("a", "b"))
    pairs = Counter(zip(first, second, strict=True))
    assert fits(pairs, {(x, y): 0.25 for x in "ab" for y in "ab"})


def test_changing_the_holdout_moves_nobody_between_arms():
    wide, narrow = (arms(split_by_session_hash(holdout=share)) for share in (0.1, 0.6))
    assert all(after in (before, None) for before, after in zip(wide, narrow, strict=True))
    assert math.isclose(narrow.count(None) / len(FEW), 0.6, abs_tol=0.04)


def test_the_order_in_which_variants_are_declared_moves_nobody():
    split = split_by_session_hash()
    assert arms(split, variants=("c", "a", "b")) == arms(split)


def test_a_weight_that_is_not_positive_leaves_the_arm_out():
    assert set(arms(split_by_session_hash({"a": 0, "b": -1, "c": 1e-9}))) == {"c"}


@pytest.mark.parametrize(
    ("experiment", "salt", "session_id", "arm"),
    [
        ("concise-weather", "", "ses_1", "control"),
        ("concise-weather", "", "ses_2", "treatment"),
        ("concise-weather", "", "ses_13", None),
        ("concise-weather", "v2", "ses_1", "control"),
        ("pogoda-łódź", "", "ses_1", "control"),
    ],
)
def test_the_documented_vectors(experiment, salt, session_id, arm):
    split = split_by_session_hash({"control": 3, "treatment": 1}, holdout=0.2, salt=salt)
    assert arms(split, [session_id], experiment, ("treatment", "control")) == [arm]


def test_always_none_and_if():
    on_slack = split_if(lambda session: session.channel_id == "slack", split_always("b"))
    assert arms(on_slack, ["s"], channel_id="slack") + arms(on_slack, ["s"]) == ["b", None]
    assert arms(split_none(), ["s"]) == [None]


def test_yaml_has_if_too():
    where = {"attributes.plan": ["pro", "team"], "attributes.beta": "true"}
    split = parse_split({"by": "if", "where": where, "then": {"by": "always", "variant": "b"}})
    assert arms(split, ["s"], attributes={"plan": "pro", "beta": True}) == ["b"]
    assert arms(split, ["s"], attributes={"plan": "free", "beta": True}) == [None]


@pytest.mark.parametrize(
    "split", [lambda s: int(s.attributes["text"]), lambda s: s.attributes["text"], lambda s: []]
)
def test_a_split_that_fails_is_a_skip_and_its_report_quotes_nothing(split):
    experiments = {"exp": define_ab(variants={"a": {}, "b": {}}, split=split)}
    request, failures = EnrollmentRequest("ses_1", attributes={"text": "CANARY"}), []
    assert choose_arms(experiments, request, failures.append) == {"exp": None}
    assert len(failures) == 1
    assert "CANARY" not in failures[0]


def test_a_split_that_was_not_called_is_refused():
    with pytest.raises(UserError, match=r"must be called, as split_by_random\(\.\.\.\)"):
        define_ab(variants={"a": {}, "b": {}}, split=split_if(bool, split_by_random))
