"""Finds the conversation that a child works for."""

from contextlib import suppress

from exporter.sources.openhands.folder import META, Folder, folder_name
from exporter.sources.openhands.records import Meta, decode_meta


def oldest_ancestor(folder: Folder, meta: Meta) -> tuple[str, Meta] | None:
    """The ancestor's folder name and meta.json. One that is not on disk gets its child's."""
    found, seen = None, {folder.name}
    while name := folder_name(str(meta.parent_conversation_id)):
        if name in seen:
            return None
        seen.add(name)
        if (parent := _meta_of(folder, name)) is None:
            return name, meta
        if meta.experiment and not parent.experiment:
            break  # its tags are not inherited, so it was drawn itself
        found, meta = (name, parent), parent
    return found


def _meta_of(folder: Folder, name: str) -> Meta | None:
    with suppress(OSError), folder.sibling(name) as other:
        if file := other.file(META):
            return decode_meta(file.content or b"")
    return None
