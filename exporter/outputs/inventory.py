"""How many series each family has, so that a fleet's reader can tell that some were lost."""

from collections.abc import Iterable

from exporter.outputs.families import Family, Point

INVENTORY = "ab_exporter_exported_series"


def inventory(families: Iterable[Family], ledger: str) -> Family:
    points = [
        Point({"ledger": ledger, "family": family.name}, len(family.points))
        for family in families
        if family.kind != "histogram"
    ]
    return Family(INVENTORY, "gauge", "How many series the family has in this scrape.", points)
