"""How old a fleet's figures are, and which replicas they lack."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from exporter.fleet.replicas import Reports
from exporter.fleet.scrape import Replica
from exporter.outputs.arm_metrics import LIVE
from exporter.report.document import FleetScope, SilentReplica
from exporter.report.numbers import moment_text

_SILENT_SECONDS = 300  # after which Prometheus, too, takes a series to have ended


class Asker(NamedTuple):
    """The sidecar that asks: the one replica that is known to be running."""

    name: str
    ledger: str


class Coverage:
    def __init__(self, reports: Reports, now: float, asker: Asker | None) -> None:
        self._scraped = {replica: scrape.at for replica, scrape in reports.scrapes.items()}
        self._unreadable = reports.unreadable
        self._silent_before = now - _SILENT_SECONDS
        self._newest = max(self._scraped.values())
        self._is_stale = self._newest < self._silent_before
        self._unscraped = asker.name if asker and not self._is_scraped(asker) else None

    def scope(self) -> FleetScope:
        missing = [replica.name for replica in self._unreadable]
        missing += [self._unscraped] if self._unscraped else []
        return FleetScope("fleet", as_of=_time(self._newest), stale=self._is_stale, missing=missing)

    def silent(self, replicas: Iterable[Replica]) -> list[SilentReplica]:
        """They count as they last reported. Whether they still run is not known here."""
        return [
            SilentReplica(replica.name, _time(self._scraped[replica]))
            for replica in replicas
            if self._scraped[replica] < self._silent_before
        ]

    def notes(self) -> Iterator[str]:
        if self._is_stale:
            yield (
                f"These figures are from {moment_text(_time(self._newest))}: Prometheus has no "
                "later scrape of any replica. If some still run, check that it scrapes them."
            )
        if self._unscraped:
            yield (
                f"Prometheus has no recent scrape of this sidecar, {self._unscraped!r}, so its "
                "latest sessions are left out. Check that it is scraped, and that it has any "
                "labels that follow a # in the Prometheus URL."
            )
        if self._unreadable:
            (first, why), *others = self._unreadable.items()
            more = f" Nor can {len(others):,} more." if others else ""
            yield f"Left out: replica {first.name!r} cannot be read: {why}.{more}"

    def _is_scraped(self, asker: Asker) -> bool:
        """True if it is as fresh as the others, or is left out for another reason."""
        heard = (r for r, at in self._scraped.items() if at >= self._newest - _SILENT_SECONDS)
        return any(r.ledger.removesuffix(LIVE) == asker.ledger for r in (*heard, *self._unreadable))


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)
