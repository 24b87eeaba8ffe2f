"""Notifications from a root that lies behind a link, as all of /tmp and /var do on macOS."""

from contextlib import closing
from queue import SimpleQueue

import pytest

from exporter.config.settings import Settings
from exporter.core.facts import SessionKey
from exporter.sources import sources_for
from exporter.sources.notifier import Notifier
from tests.support.process import eventually


@pytest.mark.slow
def test_resolved_paths_are_watched_and_recognised(rig, tmp_path):
    (link := tmp_path / "link").symlink_to(rig.root)
    log, key, inbox = rig.log().start(), SessionKey("sdk", "", "ses_1"), SimpleQueue()
    sources = sources_for(Settings(state_root=str(link)))
    with closing(Notifier(sources, inbox.put, pytest.fail)) as notifier:
        eventually(lambda: notifier.watch({f"{link}/sessions": ("sdk", "")}, {key}, now=0))
        log.turn()
        paths = inbox.get(timeout=30)
        assert str(log.path.resolve()) in paths
        assert key in notifier.sessions_at(paths)[0]
        new_folder = str(rig.root.resolve() / "sessions/ses_2")
        assert notifier.sessions_at([new_folder])[1] == [SessionKey("sdk", "", "ses_2")]
