"""Random histories of a sidecar, against the plain model in `model/`."""

import pytest
from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from tests.pipeline.model.base import TOKEN
from tests.pipeline.model.copies import Copies
from tests.pipeline.model.custom_rules import CustomRules
from tests.pipeline.model.enrollments import Enrollments
from tests.pipeline.model.files import Files
from tests.pipeline.model.forcing import Forcing
from tests.pipeline.model.late_roots import LateRoots
from tests.pipeline.model.outcomes import Outcomes
from tests.pipeline.model.sums import Sums
from tests.pipeline.model.turns import Turns
from tests.pipeline.model.users import Users


class Sidecar(
    Turns, Files, Copies, LateRoots, Enrollments, Forcing, CustomRules, Outcomes, Users, Sums
):
    pass


@pytest.mark.slow
def test_any_history_is_counted_as_the_model_counts_it(monkeypatch):
    monkeypatch.setenv("AB_EXPORTER_TOKEN", TOKEN)
    run_state_machine_as_test(Sidecar, settings=settings(max_examples=60, stateful_step_count=50))
