from contextlib import ExitStack, closing

import pytest
from hypothesis import settings

from tests.support.process import Served
from tests.support.prometheus import Prometheus
from tests.support.rig import Rig

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """A test is slow if it says so, or if it starts real servers."""
    for item in items:
        is_in_slow_folder = item.path.parent.name in ("deploy", "end_to_end", "page")
        if is_in_slow_folder or {"serve", "prometheus"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def rig(tmp_path):
    with closing(Rig(tmp_path)) as rig:
        yield rig


@pytest.fixture
def serve(rig, cleanup):
    """Starts the real `serve` on the rig's folders."""

    def start(*flags, **options):
        folders = ("--state-root", rig.root, "--config", rig.config, "--data-dir", rig.data)
        served = Served("serve", *folders, *flags, **options)
        cleanup.callback(served.kill)
        return served

    return start


@pytest.fixture
def prometheus(tmp_path, cleanup):
    """Starts a real Prometheus that scrapes these loopback ports."""

    def start(*ports):
        server = Prometheus(tmp_path / "prometheus", ports)
        cleanup.callback(server.stop)
        return server

    return start
