"""Parse ``--filter`` into the tuples that the readers take. Nothing is evaluated as code."""

import argparse
import re
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from itertools import chain, product
from typing import Any

Comparison = tuple[str, str, Any]
# A row passes if all the comparisons in any one of the inner lists hold.
Alternatives = list[list[Comparison]]

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|[<>=!]+|[^\s'"`<>=!()\[\],]+|\S""")
_NAME = re.compile(r"\w[\w.-]*")
_NUMBER = re.compile(r"[-+]?(inf|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)", re.IGNORECASE)
_OPERATORS = "==", "=", "!=", "<", "<=", ">", ">="
_CLOSING = {"(": ")", "[": "]"}


def _expected(what: str, actual: str) -> argparse.ArgumentTypeError:
    shown = repr(actual) if actual else "the end"
    return argparse.ArgumentTypeError(
        f"expected {what} and found {shown}; a filter is like \"run >= 7 and site == 'north'\""
    )


def _next(tokens: deque[str]) -> str:
    return tokens.popleft() if tokens else ""


def _is_quoted(token: str, quotes: str) -> bool:
    return len(token) > 1 and token[0] in quotes


def _name(token: str) -> str:
    if _is_quoted(token, '`"'):
        return token[1:-1]
    if not _NAME.fullmatch(token):
        raise _expected("a column's name", token)
    return token


def _number(token: str) -> Any:
    from daskops.public import WrittenNumber  # which imports dask.array

    return int(token) if token.lstrip("+-").isdecimal() else WrittenNumber(token)


def _value(token: str) -> Any:
    if _is_quoted(token, "'\""):
        return token[1:-1]
    if token.lower() in ("true", "false"):
        return token.lower() == "true"
    if _NUMBER.fullmatch(token):
        return _number(token)
    for kind in date, datetime:
        with suppress(ValueError):
            return kind.fromisoformat(token)
    raise _expected("a number, quoted text, a date, true or false", token)


def _values(tokens: deque[str]) -> list[Any]:
    if (opening := _next(tokens)) not in _CLOSING:
        raise _expected("values in brackets", opening)
    values = [_value(_next(tokens))]
    while (token := _next(tokens)) == ",":
        values.append(_value(_next(tokens)))
    if token != _CLOSING[opening]:
        raise _expected(f"a comma or {_CLOSING[opening]}", token)
    return values


def _comparison(tokens: deque[str]) -> Comparison:
    name = _name(_next(tokens))
    operator = _next(tokens).lower()
    if operator == "not":
        operator = f"not {_next(tokens).lower()}"
    if operator in ("in", "not in"):
        return name, operator, _values(tokens)
    if operator not in _OPERATORS:
        raise _expected("one of == != < <= > >= in, or not in", operator)
    return name, operator, _value(_next(tokens))


def parse(text: str) -> Alternatives:
    """Comparisons joined by ``and`` and ``or``, of which ``and`` binds tighter."""
    tokens = deque(_TOKEN.findall(text))
    alternatives = [[_comparison(tokens)]]
    while token := _next(tokens):
        if token.lower() == "or":
            alternatives.append([])
        elif token.lower() != "and":
            raise _expected("'and' or 'or'", token)
        alternatives[-1].append(_comparison(tokens))
    return alternatives


def all_of(filters: Sequence[Alternatives]) -> Alternatives | None:
    """One filter that passes the rows which all of these do."""
    return [list(chain(*choice)) for choice in product(*filters)] if filters else None
