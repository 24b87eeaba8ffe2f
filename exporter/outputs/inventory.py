"""How many series each family has, so that a fleet's reader can tell that some were lost."""

from collections.abc import Iterable

from exporter.outputs.families import Family, Point

INVENTORY = "ab_exporter_exported_series"


def _series(family: Family) -> int:
    return sum(len(point.column) or 1 for point in family.points)


def inventory(families: Iterable[Family], ledger: str) -> Family:
    points = [
        Point({"ledger": ledger, "family": family.name}, _series(family))
        for family in families
        if family.kind != "histogram"
    ]
    return Family(INVENTORY, "gauge", "How many series the family has in this scrape.", points)
