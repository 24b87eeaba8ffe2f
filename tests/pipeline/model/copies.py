"""Lines that are written again, logs that are compacted, and folders that are copied."""

import shutil
from typing import NamedTuple

from hypothesis.stateful import rule

from tests.pipeline.model.base import MAX_SESSIONS, Model, Session, sessions
from tests.pipeline.model.turns import turn_end


class Copied(NamedTuple):
    """A piece of a file that adds no event."""

    text: bytes
    event: None = None


def copies(pieces):
    return [Copied(text) for text, _ in pieces]


def ends_whole(session):
    return bool(session.pieces) and session.pieces[-1][0].endswith(b"\n")


class Copies(Model):
    @rule(which=sessions)
    def write_the_last_line_again(self, which):
        # Some writers give every event the index 0, so that one proves no repeat.
        session = self.session(which)
        if ends_whole(session) and b'"index":0,' not in session.pieces[-1][0]:
            session.add(*copies(session.pieces[-1:]))

    @rule(which=sessions)
    def append_the_log_to_itself(self, which):
        # The model's events share one time and may lack a `turnId`, so only a start shows the seam.
        session = self.session(which)
        lines = [text for text, _ in session.pieces]
        has_one_start = ends_whole(session) and lines.count(lines[0]) == 1
        if has_one_start and session.is_intact and b"session.started" in lines[0]:
            session.add(*copies(session.pieces))

    @rule(which=sessions)
    def compact_under_a_new_first_line(self, which):
        self.check()
        if ends_whole(session := self.session(which)):
            kept = [piece for piece in session.pieces[-4:] if piece[1]]
            session.pieces = [Copied(session.piece("session.compacted")[0]), *kept]
            session.is_intact = False
            session.log.replace(b"".join(text for text, _ in session.pieces))

    @rule(which=sessions)
    def copy_the_folder_for_a_while(self, which):
        if (folder := self.session(which).log.path.parent).exists():
            copy = shutil.copytree(folder, f"{folder}.copy{self.rig.now}")
            self.check()
            shutil.rmtree(copy)

    @rule(which=sessions)
    def fork(self, which):
        self.check()
        parent = self.session(which)
        is_assigned = parent.is_intact and parent.events("ab.assigned")
        if is_assigned and ends_whole(parent) and len(self.sessions) < MAX_SESSIONS:
            self.sessions.append(fork := Session(self.rig, f"ses_{len(self.sessions)}"))
            fork.variant, fork.joined = parent.variant, self.rig.now
            fork.inherited = parent.inherited + parent.seen
            fork.log.index = parent.log.index
            fork.add(*copies(parent.pieces), turn_end(fork))
            self.check()
