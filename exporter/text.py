"""Users' text: whether it can be stored, and how to show it on a terminal."""


def is_text(text: str) -> bool:
    """False with a surrogate, as in a file name that is not UTF-8. No label or ledger holds one."""
    return text.isascii() or not any("\ud800" <= character <= "\udfff" for character in text)


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
