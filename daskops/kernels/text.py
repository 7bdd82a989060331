"""Keep users' text as text."""


def printable(text: str) -> str:
    """Text that cannot break a line or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
