import time

import pytest

from exporter.client.config_files import ConfigFiles
from exporter.errors import UserError


@pytest.fixture
def files(rig):
    """Of a config that last changed long ago."""
    rig.declare("first")
    files = ConfigFiles(rig.config, lambda: time.time() + 60)
    files.read()
    return files


def test_a_config_that_has_not_changed_is_not_read_again(files):
    assert files.read() is files.read()


def test_one_that_has_just_changed_is_as_its_times_may_hide_the_next_change(rig):
    rig.declare("first")
    files = ConfigFiles(rig.config, lambda: 0)
    files.read()
    assert files.read() is not files.read()


def test_a_file_that_is_edited_replaced_or_removed_is_noticed(rig, files):
    path, other = rig.config / "ab" / "exp.yaml", rig.config / "other"
    files.read()
    rig.declare("longer")
    assert files.read() == {path: b"longer"}
    other.write_text("linked")
    path.unlink()
    path.symlink_to(other)
    assert files.read() == {path: b"linked"}
    other.unlink()
    with pytest.raises(UserError, match="cannot read"):
        files.read()
    path.unlink()
    assert files.read() == {}
