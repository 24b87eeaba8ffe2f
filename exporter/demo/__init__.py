"""A simulated agent, and the experiments that it runs."""

from pathlib import Path

CONFIG = Path(__file__).parent / "config"
PAST_SESSIONS = 3000
# Even between equal arms, one run in many finds a difference. The live agent is seeded too, so that
# the experiment with no effect is not left to chance.
HISTORY_SEED, LIVE_SEED = 1, 2
