"""Careful access to files that the agent controls."""

import errno
import os
import stat
import time

from exporter.sources.source import UNSURE

READ_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
# Linux's O_PATH is cheaper, and does not wake the watcher of the folder above.
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_COARSEST_CLOCK = 1.0


def open_folder(root: str, *names: str) -> int:
    """Opens a folder under `root` for use as a `dir_fd`, following no link on the way down."""
    # O_NOFOLLOW applies only to a path's last part, so the root itself may be a link.
    descriptor = os.open(f"{root}/{names[0] if names else '.'}", _FOLDER)
    for name in names[1:]:
        parent = descriptor
        try:
            descriptor = os.open(name, _FOLDER, dir_fd=parent)
        finally:
            os.close(parent)
    return descriptor


def check_folder(root: str, *names: str) -> None:
    """Raises `OSError` unless the folder can be reached without links, and listed."""
    folder = open_folder(root, *names)
    try:
        os.close(os.open(".", os.O_RDONLY, dir_fd=folder))
    finally:
        os.close(folder)


def open_file(folder: int, name: str) -> tuple[int, os.stat_result]:
    """Opens a regular file. A link is not followed, and a FIFO does not block."""
    descriptor = os.open(name, READ_FILE, dir_fd=folder)
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "not a regular file")
    return descriptor, status


def stamp_of(status: os.stat_result) -> int:
    """Stamps are stored, which is safe because integers hash the same in every process."""
    return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def trusted_stamp(status: os.stat_result) -> int:
    """UNSURE for a file written just now, which could change again and keep the same times."""
    return UNSURE if abs(time.time() - status.st_mtime) < _COARSEST_CLOCK else stamp_of(status)


def subfolders(path: str) -> list[str]:
    """The names in a folder that are not plain files. Links stay in, so reading reports them."""
    with os.scandir(path) as entries:
        return [entry.name for entry in entries if not entry.is_file(follow_symlinks=False)]


def explain(error: OSError, path: str) -> str:
    """Why `path` cannot be read. If permission is denied, it names the user to run as."""
    reason = f"{path!r}: {error.strerror}"
    if error.errno in (errno.ELOOP, errno.ENOTDIR):
        return f"{reason} (links are not followed)"
    if isinstance(error, PermissionError):
        while not os.path.lexists(path):
            path = os.path.dirname(path)
        owner = os.lstat(path).st_uid
        return f"{reason}; run as UID {owner}, which owns it, not as UID {os.geteuid()}"
    return reason
