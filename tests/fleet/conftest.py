import pytest

from tests.fleet.past import Past


@pytest.fixture
def past(tmp_path, cleanup):
    return Past(tmp_path, cleanup)
