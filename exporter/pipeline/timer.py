"""Paces work that is repeated."""


class Every:
    """True at most once in so many seconds, also when the clock is set back."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._last = float("-inf")

    def __call__(self, now: float) -> bool:
        if is_due := abs(now - self._last) >= self._seconds:
            self._last = now
        return is_due

    def remaining(self, now: float) -> float:
        return max(self._seconds - abs(now - self._last), 0)
