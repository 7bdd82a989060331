"""Keep credentials out of messages."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote, unquote_plus

_PUBLIC_OPTION = re.compile(r"endpoint|region|host|protocol|style|mode|version", re.IGNORECASE)
_PASSWORD = re.compile(r"(?<=://)[^/\s]*@")
# Outside HTTP, a question mark with no equals sign after it is part of a glob.
_QUERY = re.compile(r"(https?://[^\s?]*)\?[^\s'\"]*|\?[^\s'\"]*=[^\s'\"]*", re.IGNORECASE)
# pathlib leaves one slash of a URL's two.
_WEB = re.compile(r"https?:/", re.IGNORECASE)
_SHORTEST_SECRET = 4


def without_credentials(text: str) -> str:
    """The text with the password and the query taken out of every URL in it."""
    return _QUERY.sub(r"\1", _PASSWORD.sub("", text))


def _has_query(url: str) -> bool:
    address, _, query = url.partition("?")
    return "=" in query or bool(_WEB.search(address))


def without_query(url: str) -> str:
    """One URL without its query, whatever characters that has."""
    return url.partition("?")[0] if _has_query(url) else url


def without_url_secrets(path: str) -> str:
    """A local path, less the password and the query of a URL that was taken for one."""
    return re.sub(r"(?s)(:/+)(?:[^/]*@)?([^?]*).*", r"\1\2", path) if _WEB.search(path) else path


def _in_options(options: Any, key: str = "") -> Iterator[str]:
    if isinstance(options, Mapping):
        for name, value in options.items():
            yield from _in_options(value, str(name))
    elif isinstance(options, list | tuple):
        for value in options:
            yield from _in_options(value, key)
    elif isinstance(options, str) and not _PUBLIC_OPTION.search(key):
        yield options


def _in_url(url: str) -> Iterator[str]:
    yield from _PASSWORD.findall(url)
    query = url.partition("?")[2]
    if _has_query(url):
        yield query
        yield from (pair.partition("=")[2] for pair in query.split("&"))


class Secrets:
    """The credentials in a URL and its options, in each spelling that a library may give them."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        spellings = {
            spelling
            for secret in (*_in_options(options), *_in_url(url))
            for plain in (secret, unquote(secret), unquote_plus(secret))
            for spelling in (plain, quote(plain), quote(plain, safe=""))
            if len(spelling) >= _SHORTEST_SECRET
        }
        self._longest_first = sorted(spellings, key=lambda secret: (-len(secret), secret))

    def hide(self, text: str) -> str:
        for secret in self._longest_first:
            text = text.replace(secret, "***")
        return text
