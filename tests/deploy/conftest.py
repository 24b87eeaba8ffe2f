from contextlib import ExitStack

import pytest

from tests.deploy.cluster import Cluster
from tests.deploy.helm import Helm


@pytest.fixture(scope="session")
def helm(tmp_path_factory):
    return Helm(4, tmp_path_factory.mktemp("helm"))


@pytest.fixture(scope="session", params=[3, 4], ids="helm{}".format)
def each_helm(request, tmp_path_factory):
    return Helm(request.param, tmp_path_factory.mktemp("helm"))


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("cluster"), stack)
