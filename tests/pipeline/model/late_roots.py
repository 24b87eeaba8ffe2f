"""Old logs that turn up late, on a volume or in a root that is added, and backups of them.

They are another agent's, in an experiment of their own, so that no other check has to know of them.
"""

import shutil

from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

from tests.pipeline.model.base import Model


class LateRoots(Model):
    def __init__(self):
        self._old_logs = []
        self._old_turns = 0
        super().__init__()

    def _write_old_log(self, turns):
        log = self.rig.log(f"old_{len(self._old_logs)}", agent="late").start({"old": "x"})
        for _ in range(turns):
            log.turn()
        self._old_logs.append(log)
        self._old_turns += turns
        return log

    @rule(turns=st.integers(0, 3), restart=st.booleans())
    def mount_an_old_log(self, turns, restart):
        self._write_old_log(turns).idle()
        self.restart() if restart else self.check()

    @rule(turns=st.integers(0, 3))
    def move_to_a_root_that_holds_more(self, turns):
        self.check()
        self._write_old_log(turns)
        (root := self.folder / f"root_{len(self._old_logs)}").symlink_to(self.rig.root)
        self.rig.start(state_root=str(root))
        self.check()

    @precondition(lambda self: self._old_logs)
    @rule()
    def resume_an_old_session(self):
        self._old_logs[-1].turn()

    @precondition(lambda self: self._old_logs)
    @rule()
    def unpack_a_backup(self):
        shutil.copytree(self.rig.root / "late", self.rig.root / "restore", dirs_exist_ok=True)

    def check_late_history(self, scrape):
        turns = sum(log.turns for log in self._old_logs)
        expected = {"sessions_total": 0, "turns_total": turns - self._old_turns}
        assert {name: scrape(name, experiment="old") or 0 for name in expected} == expected
        assert (scrape("analysis_sessions", experiment="old") or 0) == len(self._old_logs)
        assert (scrape("analysis_moment", experiment="old", term="turns") or 0) == turns
