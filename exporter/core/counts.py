"""Named integers. Time is in µs and money in nano-dollars, so any order of adding gives one sum."""

from collections.abc import Mapping

Counts = Mapping[str, int]


def accumulate(total: dict[str, int], counts: Counts, sign: int = 1) -> None:
    """`sign` is 1 or -1."""
    get = total.get
    if sign > 0 and not total:
        total |= counts
    elif sign > 0:
        for key, value in counts.items():
            total[key] = get(key, 0) + value
    else:
        for key, value in counts.items():
            total[key] = get(key, 0) - value


def add(left: Counts, right: Counts, sign: int = 1) -> Counts:
    if not right:
        return left
    if not left and sign == 1:
        return right
    total = dict(left)
    accumulate(total, right, sign)
    return total


def subtract(left: Counts, right: Counts) -> Counts:
    return add(left, right, -1)
