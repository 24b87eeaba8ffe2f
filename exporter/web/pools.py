"""Keeps threads free for scrapes and enrollments, however many slow requests there are."""

from waitress.channel import HTTPChannel
from waitress.task import ThreadedTaskDispatcher

# These routes can take a second or more, so each has threads of its own. One is enough for traces,
# which are decoded a request at a time.
_THREADS_OF_SLOW_ROUTES = {"v1/abs": 4, "v1/traces": 1}
_THREADS_OF_THE_REST = 4


class Pools(ThreadedTaskDispatcher):
    """Waitress hands it each connection that has a whole request."""

    def __init__(self) -> None:
        super().__init__()
        self.set_thread_count(_THREADS_OF_THE_REST)
        self._slow = {route: ThreadedTaskDispatcher() for route in _THREADS_OF_SLOW_ROUTES}
        for route, pool in self._slow.items():
            pool.set_thread_count(_THREADS_OF_SLOW_ROUTES[route])

    def add_task(self, task: HTTPChannel) -> None:  # type: ignore[override]
        route = getattr(task.requests[0], "path", "").lstrip("/")  # a bad request may have none
        add_task = self._slow[route].add_task if route in self._slow else super().add_task
        add_task(task)  # type: ignore[arg-type]
