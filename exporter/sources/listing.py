"""Lists the sessions that are on disk."""

from collections.abc import Iterable, Iterator

from exporter.core.facts import SessionKey
from exporter.core.problems import Dropped, Problems
from exporter.sources.files import explain, subfolders
from exporter.sources.source import FolderSource
from exporter.text import is_text


def list_agent_folders(source: FolderSource, problems: Problems) -> dict[str, str] | None:
    """Each agent's folder of sessions, or None while the root cannot be read."""
    try:
        folders = source.agent_folders(problems)
    except FileNotFoundError:
        return {}
    except OSError as error:
        problems.add(Dropped.unreadable, explain(error, source.root))
        return None
    return {agent: folders[agent] for agent in _nameable([*folders], source.root, problems)}


def list_session_ids(path: str, problems: Problems) -> list[str] | None:
    """The ids of the sessions in a folder, or None while it cannot be read."""
    try:
        return _nameable(subfolders(path), path, problems)
    except FileNotFoundError:
        return []
    except OSError as error:
        problems.add(Dropped.unreadable, explain(error, path))
        return None


def list_sessions(sources: Iterable[FolderSource], problems: Problems) -> Iterator[SessionKey]:
    for source in sources:
        for agent, path in (list_agent_folders(source, problems) or {}).items():
            for session_id in sorted(list_session_ids(path, problems) or ()):
                yield SessionKey(source.name, agent, session_id)


def is_root_readable(source: FolderSource) -> bool:
    try:
        source.agent_folders(Problems())
    except OSError:
        return False
    return True


def why_no_sessions(source: FolderSource) -> str:
    problems = Problems()
    try:
        source.agent_folders(problems)
        cause = next((problem.first for problem in problems.values()), None) or source.why_empty()
    except FileNotFoundError:
        return f"{source.root} does not exist"
    except OSError as error:
        cause = explain(error, source.root)
    return f"no sessions under {source.root}: {cause}"


def _nameable(names: list[str], folder: str, problems: Problems) -> list[str]:
    if "".join(names).isascii():
        return names
    good = []
    for name in names:
        if is_text(name):
            good.append(name)
        else:
            problems.add(Dropped.unreadable, f"{folder!r}: a folder's name is not UTF-8")
    return good
