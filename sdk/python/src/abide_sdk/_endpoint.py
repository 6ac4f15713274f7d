"""Where requests go."""

import re
from collections.abc import Sequence
from typing import Protocol

from ._tokens import Tokens, TokenSource

# It is copied into the head of each request.
URL = re.compile(r"https?://[\w.:\[\]-]+(/[\w.~%/-]*)?", re.ASCII)


class Endpoint(Protocol):
    """A server, whose address can change between two attempts of a request."""

    tokens: Tokens

    def url(self) -> str | None:
        """The address for the next attempt, or None while there is no server."""

    def failed(self, url: str) -> None:
        """Notes that an attempt at `url` has failed."""


class Cluster:
    """Nodes that share a database. Requests go to one until it fails, and then to the next."""

    def __init__(self, urls: str | Sequence[str], token: TokenSource) -> None:
        urls = [urls] if isinstance(urls, str) else urls
        if not urls or not all(URL.fullmatch(url) for url in urls):
            raise ValueError("give the server's URL, as http://HOST:PORT or https://HOST/PREFIX")
        self.tokens = Tokens(token)
        self._urls = [url.rstrip("/") for url in urls]
        self._current = 0

    def url(self) -> str:
        return self._urls[self._current]

    def failed(self, url: str) -> None:
        self._current = (self._urls.index(url) + 1) % len(self._urls)
