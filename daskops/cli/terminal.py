"""Keep users' text as text on a terminal."""


def one_line(text: object) -> str:
    """The text with its line breaks and control characters spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def message_of(error: BaseException) -> str:
    reason = error.strerror if isinstance(error, OSError) and not error.filename else None
    return one_line(reason or str(error) or type(error).__name__)
