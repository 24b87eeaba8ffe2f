"""Options for an experiment that only the logs declare."""

import re
from datetime import timedelta

import pytest

from exporter import Recorder, define_ab
from exporter.config.experiment import file_of
from exporter.errors import UserError
from tests.support.logs import START
from tests.web.test_explaining import analysis, cost_of


@pytest.mark.slow
def test_an_arm_that_had_no_cost_at_first_gets_a_verdict_from_the_file_that_the_remedy_names(rig):
    def traffic(day, cost_of_b):
        for n in range(60):
            for key, cost in (("a", 0.2), ("b", cost_of_b)):
                log = rig.log(f"{key}{day}-{n}", start=START + timedelta(day))
                log.start({"exp": key}).turn(cost=cost and cost + n / 10_000)

    traffic(0, None)
    rig.start()
    (file,) = re.findall(r"set `since` in `(.+?)`", cost_of(analysis(rig))["remedy"])
    traffic(1, 0.1)
    (rig.config / file).write_text("since: 2026-03-02\n")
    rig.reload()
    rig.settle()
    assert cost_of(analysis(rig))["verdict"] == "lower"


def test_a_remedy_names_the_file_that_there_is_or_one_that_can_be_made(rig):
    rig.declare("name: exp\nsince: 2026-03-01", "older.yml")
    for key in "ab":
        for n in range(50):
            rig.log(f"{key}{n}").start({"exp": key}).turn(cost=None)
    rig.start()
    assert "`ab/older.yml`" in cost_of(analysis(rig))["remedy"]
    assert file_of("team/exp", None) == 'a new file in `ab/` with `name: "team/exp"`'


def test_another_system_still_gives_it_any_arm(rig):
    rig.declare("since: 2026-03-01")
    assert Recorder(rig.root, rig.config).session("s", abs={"exp": "b"}).abs == {"exp": "b"}


@pytest.mark.parametrize(
    "options",
    [{}, {"split": {"by": "random"}}, {"decision": {"goal": "failureRate"}}, {"force": "a"}],
)
def test_what_needs_variants_is_refused_without_them(options):
    with pytest.raises(UserError, match="variant"):
        define_ab(variants={}, **options)


def test_a_user_id_is_never_a_segment():
    with pytest.raises(UserError, match="never stored"):
        define_ab(variants={}, segments=["userId"])
