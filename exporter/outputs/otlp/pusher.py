"""Exports on a thread of its own, which holds nothing up and which no forked worker inherits.

The SDK's reader and exporters would push from each worker too, and ignore `partial_success`.
"""

import threading
import time
from collections.abc import Callable

from exporter.config.headers import without_secrets
from exporter.core.problems import Failed, type_and_place
from exporter.errors import UserError
from exporter.outputs.families import Family, Point
from exporter.outputs.otlp import variables
from exporter.outputs.otlp.messages import export_requests, own_resource
from exporter.outputs.self_metrics import self_family
from exporter.problem_log import Clock, ProblemLog, log

_LAST_RETRY_SECONDS = 0.5


class Pusher:
    def __init__(
        self, collect: Callable[[], list[Family]], problems: ProblemLog, clock: Clock
    ) -> None:
        self._collect = collect
        self._problems = problems
        self._clock = clock
        self._started = clock()
        self._exports = 0
        self._succeeded_at = 0.0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="otlp", daemon=True)
        self._endpoint: _Endpoint | str  # or why there is none
        try:
            self._endpoint = _Endpoint(variables.destination())
        except Exception as error:
            self._endpoint = _describe(error)
            problems.report(Failed.otlp, self._endpoint)

    def start(self) -> None:
        self._thread.start()

    def close(self, timeout: float) -> None:
        """Exports once more, and waits no longer than `timeout` for it."""
        self._stopping.set()
        self._thread.join(timeout)

    def export(self) -> bool:
        """True if the endpoint took every point."""
        try:
            if isinstance(self._endpoint, str):
                raise UserError(self._endpoint)
            self._endpoint.push(self._collect(), self._clock())
        except Exception as error:
            self._problems.report(Failed.otlp, _describe(error))
            return False
        self._exports += 1
        self._succeeded_at = self._clock()
        return True

    def families(self) -> list[Family]:
        """The series about the exports themselves."""
        exports = Point({}, self._exports, self._started)
        last = Point({}, self._succeeded_at, self._started)
        return [
            self_family("otlp_exports_total", "OTLP exports that succeeded.", exports),
            self_family(
                "otlp_last_success_timestamp_seconds", "When one last did, or else 0.", last
            ),
        ]

    def _run(self) -> None:
        interval = variables.interval()
        while not self._stopping.wait(interval):
            self.export()
        # Sums are cumulative, so each export makes up for a failed one. The last has no successor.
        if not self.export():
            time.sleep(_LAST_RETRY_SECONDS)
            self.export()


class _Endpoint:
    def __init__(self, destination: variables.Destination) -> None:
        # Each library takes memory that users of the other need not pay for.
        if destination.protocol == "grpc":
            from exporter.outputs.otlp.over_grpc import send
        else:
            from exporter.outputs.otlp.over_http import send
        self._send = send
        self._destination = destination
        self._secrets = destination.secrets()
        self._resource = own_resource()
        self._has_warned = False

    def push(self, families: list[Family], now: float) -> None:
        try:
            answers = [
                self._send(self._destination, request).partial_success
                for request in export_requests(families, self._resource, now)
            ]
        except TimeoutError:
            raise UserError(
                f"no answer within {self._destination.timeout * 1000:g} ms; check the endpoint, "
                "and that OTEL_EXPORTER_OTLP_TIMEOUT is in milliseconds"
            ) from None
        except UserError as error:
            raise UserError(without_secrets(str(error), self._secrets)) from None
        worst = max(answers, key=lambda a: (a.rejected_data_points, bool(a.error_message)))
        why = without_secrets(worst.error_message, self._secrets)
        if rejected := sum(answer.rejected_data_points for answer in answers):
            raise UserError(
                f"the endpoint rejected {rejected:,} points: {why or 'no reason given'}"
            )
        if why and not self._has_warned:
            self._has_warned = True
            log.warning("the OTLP endpoint took every point, but warns: %s", why)


def _describe(error: Exception) -> str:
    """A library's own message may quote a header."""
    return str(error) if isinstance(error, UserError) else type_and_place(error)
