"""Files on an HTTP server, whose folders are pages of links."""

import errno
from collections.abc import Mapping
from contextlib import suppress
from html.parser import HTMLParser
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from fsspec.utils import tokenize

from daskops.storage.concurrent_requests import overlapped
from daskops.storage.remote import Remote
from daskops.storage.store import GLOB_CHARACTER, File, FolderTest, Matches

_ERRNO_BY_STATUS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 410: errno.ENOENT}


class _Links(HTMLParser):
    """A page's links. fsspec's own listing drops some, such as names that begin with "http"."""

    def __init__(self, page: bytes) -> None:
        super().__init__()
        self.targets: list[str] = []
        self.feed(page.decode(errors="replace"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.targets.append(target)


class Web(Remote):
    """The URL's query is kept apart from its path, and sent with every request."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        super().__init__(url, options)
        self.root, mark, query = self.root.partition("?")
        self._query = mark + query
        self.token = tokenize(self.token, query)

    def label(self, path: str) -> str:
        return super().label(path.partition("?")[0])

    def steps(self, path: str) -> list[str]:
        return [unquote(step) for step in path.split("/")]

    def _address(self, path: str) -> str:
        return path + self._query

    def _cat_range(self, path: str, start: int, stop: int) -> bytes:
        # A range counts the bytes as they are encoded, so they must not be compressed on the way.
        user_headers = self.fs.kwargs.get("headers", {})
        headers = {
            key: text for key, text in user_headers.items() if key.lower() != "accept-encoding"
        }
        headers["Accept-Encoding"] = "identity"
        return self.fs.cat_file(self._address(path), start=start, end=stop, headers=headers)

    def _diagnose(self, error: Exception) -> tuple[int, str]:
        # fsspec reports any failure to describe a file as a missing file, with the truth as cause.
        if isinstance(error, FileNotFoundError) and isinstance(error.__cause__, Exception):
            error = error.__cause__
        status = 404 if isinstance(error, FileNotFoundError) else getattr(error, "status", None)
        if not status:
            return super()._diagnose(error)
        phrase = {known.value: known.phrase for known in HTTPStatus}.get(status, "")
        return _ERRNO_BY_STATUS.get(status, errno.EIO), f"HTTP {status} {phrase}".rstrip()

    def stat(self, path: str) -> File | None:
        with self.explaining(path):
            info = self.fs.info(self._address(path))
        is_page = info.get("mimetype") == "text/html"
        reached = info.get("url", path).partition("?")[0]
        if is_page and (reached.endswith("/") or "." not in path.rpartition("/")[2]):
            return None
        return self.describe(path, info)

    def children(self, folder: str) -> dict[str, str]:
        prefix = folder.rstrip("/") + "/"
        entries = {}
        page = urlsplit(prefix)
        for target in _Links(self.read_bytes(prefix)).targets:
            with suppress(ValueError):  # not a URL
                link = urlsplit(urljoin(prefix, target))
                parent, _, name = link.path.rstrip("/").rpartition("/")
                is_here = link.hostname == page.hostname and link.port == page.port
                if name and is_here and unquote(f"{parent}/") == unquote(page.path):
                    entries[unquote(name)] = prefix + name
        return entries

    def walk(self, folder: str, enter: FolderTest = lambda name: True) -> dict[str, File]:
        children = self.children(folder)
        files = {}
        for (name, path), file in zip(children.items(), overlapped(self.stat, children.values())):
            if file is not None:
                files[name] = file
            elif enter(name):
                files |= {f"{name}/{below}": file for below, file in self.walk(path, enter).items()}
        return files

    def glob(self, pattern: str) -> Matches:
        fixed = GLOB_CHARACTER.split(pattern)[0].rpartition("/")[0]
        paths = list(self._matches(fixed, self.steps(pattern[len(fixed) + 1 :])))
        return dict(zip(paths, overlapped(self.stat, paths)))
