"""When a simulated team looks at its experiment."""

SESSIONS_A_DAY = 500


def looks(sessions):
    """After every 20 sessions, and past 1,000 whenever there are 2% more."""
    seen = 0
    while seen < sessions:
        seen = min(seen + max(20, seen // 50), sessions)
        yield seen
