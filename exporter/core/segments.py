"""What is kept of a session's attributes, so that a result can be broken down by them."""

from collections.abc import Iterable, Mapping

CHANNEL = "channel"  # the one key that every experiment has
MAX_KEYS = 10
MAX_VALUE_LENGTH = 100


def kept_attributes(attributes: Mapping[str, object], keys: Iterable[str]) -> dict[str, str]:
    """Those with these keys, as short texts. A list or an object is no segment's value."""
    kept = {}
    for key in keys:
        value = attributes.get(key)
        if isinstance(value, bool):
            kept[key] = "true" if value else "false"
        elif isinstance(value, str | int | float) and value != "":
            kept[key] = str(value)[:MAX_VALUE_LENGTH].encode(errors="replace").decode()
    return kept
