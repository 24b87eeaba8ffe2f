"""Users' text, with nothing in it that a terminal would act on."""


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
