"""HTTP requests to the server, with typed errors and bounded retries."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import suppress
from io import BytesIO
from typing import Any, Protocol, TypeVar
from urllib.parse import quote, urlencode

import aiohttp
from pydantic import BaseModel, ValidationError
from yarl import URL

from . import errors, types
from ._endpoint import Endpoint

logger = logging.getLogger("abide_sdk")

Item = TypeVar("Item", covariant=True)
Query = Mapping[str, str | int | None]

REQUEST_TIMEOUT = 60.0
CONNECT_TIMEOUT = 10.0
# The server sends a comment after each 10 s of silence.
STREAM_SILENCE = 35.0
FIRST_DELAY = 0.02
LONGEST_DELAY = 1.0
# An event can hold a definition or a prompt of 4 MiB, which JSON's escapes make longer.
MAX_LINE_BYTES = 64 << 20
# aiohttp wants a larger body as a file, which it sends in pieces.
LARGE_BODY_BYTES = 1 << 20

ERRORS: dict[int, type[errors.ApiError]] = {
    400: errors.InvalidRequestError,
    401: errors.AccessError,
    403: errors.AccessError,
    404: errors.NotFoundError,
    409: errors.ConflictError,
    413: errors.InvalidRequestError,
    429: errors.OverloadedError,
}
TRANSIENT = (errors.UnreachableError, errors.OverloadedError, errors.ServerError)
NETWORK_ERRORS = (aiohttp.ClientError, asyncio.TimeoutError, OSError)


class Page(Protocol[Item]):
    @property
    def items(self) -> Sequence[Item]: ...

    @property
    def next(self) -> str | None: ...

    @classmethod
    def model_validate_json(cls, json_data: bytes, /) -> "Page[Item]": ...


class NotSentError(errors.UnreachableError):
    """No connection was made, so the request has had no effect."""


class Backoff:
    """The growing waits between attempts, up to a limit on the time since the first failure."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._deadline: float | None = None
        self._delay = FIRST_DELAY

    async def wait(self, error: Exception) -> None:
        """Waits for the next attempt, or raises `error` if the time is up."""
        now = time.monotonic()
        if self._deadline is None:
            self._deadline = now + self._patience
        if now >= self._deadline:
            raise error
        is_lasting = self._delay < LONGEST_DELAY <= self._delay * 2
        logger.log(logging.WARNING if is_lasting else logging.DEBUG, "Retrying: %s", error)
        await asyncio.sleep(self._delay * random.uniform(0.5, 1))
        self._delay = min(self._delay * 2, LONGEST_DELAY)


def segment(name: str) -> str:
    """Quotes an id for use in a path."""
    return quote(name, safe="")


def api_error(status: int, kind: str, detail: str) -> errors.ApiError:
    fallback = errors.ServerError if status >= 500 else errors.ApiError
    return ERRORS.get(status, fallback)(status, kind, detail)


def _refusal(status: int, body: bytes) -> errors.ApiError:
    # A proxy's errors are not problem documents.
    with suppress(ValidationError):
        problem = types.Problem.model_validate_json(body)
        return api_error(status, problem.type, problem.detail)
    return api_error(status, "unknown", body[:500].decode(errors="replace"))


class Client:
    """A pool of connections, which belongs to the event loop that created it."""

    def __init__(self, endpoint: Endpoint, patience: float) -> None:
        self.patience = patience
        self._endpoint = endpoint
        self._http = aiohttp.ClientSession(
            # Each wait holds a connection, so a limit here would let waits starve other requests.
            # The server limits its connections.
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={
                "Authorization": f"Bearer {endpoint.token}",
                "Content-Type": "application/json",
            },
        )

    async def close(self) -> None:
        await self._http.close()

    async def request(
        self,
        method: str,
        path: str,
        body: BaseModel | None = None,
        *,
        query: Query | None = None,
        repeatable: bool = True,
        patience: float | None = None,
        timeout: float = REQUEST_TIMEOUT,
    ) -> bytes:
        """Sends a request. One that is not `repeatable` is retried only if it had no effect."""
        data = None
        if body is not None:
            data = body.model_dump_json(by_alias=True, exclude_none=True).encode()
        retried = TRANSIENT if repeatable else (NotSentError, errors.OverloadedError)
        backoff = Backoff(self.patience if patience is None else patience)
        limits = aiohttp.ClientTimeout(total=timeout, sock_connect=CONNECT_TIMEOUT)
        while True:
            try:
                return await self._attempt(method, path, query, data, limits)
            except retried as error:
                await backoff.wait(error)

    async def items(
        self, page_type: type[Page[Item]], path: str, query: Query | None = None
    ) -> AsyncGenerator[Item, None]:
        """Reads a list, one page at a time."""
        cursor = None
        while True:
            body = await self.request("GET", path, query={**(query or {}), "cursor": cursor})
            page = page_type.model_validate_json(body)
            for item in page.items:
                yield item
            if (cursor := page.next) is None:
                return

    async def lines(self, path: str, query: Query) -> AsyncGenerator[bytes, None]:
        """Reads the lines of a response that should not end, over one connection."""
        base = self._base()
        limits = aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT, sock_read=STREAM_SILENCE)
        try:
            async with await self._send("GET", base, path, query, None, limits) as response:
                unfinished = b""
                async for chunk in response.content.iter_any():
                    *lines, unfinished = (unfinished + chunk).split(b"\n")
                    if len(unfinished) > MAX_LINE_BYTES:
                        raise errors.AbideError(f"an event is over {MAX_LINE_BYTES} bytes")
                    for line in lines:
                        yield line
            raise ConnectionError("the stream has ended")
        except NETWORK_ERRORS as error:
            raise self._unreachable(base, error) from error

    async def _attempt(
        self,
        method: str,
        path: str,
        query: Query | None,
        data: bytes | None,
        limits: aiohttp.ClientTimeout,
    ) -> bytes:
        base = self._base()
        try:
            response = await self._send(method, base, path, query, data, limits)
            return await response.read()
        except NETWORK_ERRORS as error:
            raise self._unreachable(base, error) from error

    async def _send(
        self,
        method: str,
        base: str,
        path: str,
        query: Query | None,
        data: bytes | None,
        limits: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        given: dict[str, Any] = {k: v for k, v in (query or {}).items() if v is not None}
        url = URL(f"{base}{path}?{urlencode(given)}" if given else base + path, encoded=True)
        payload = BytesIO(data) if data is not None and len(data) > LARGE_BODY_BYTES else data
        response = await self._http.request(
            method, url, data=payload, timeout=limits, allow_redirects=False
        )
        if response.status < 300:
            return response
        if response.status >= 500:
            self._endpoint.failed(base)
        raise _refusal(response.status, await response.read())

    def _base(self) -> str:
        if self._http.closed:
            raise errors.ClosedError("the runtime has been closed")
        base = self._endpoint.url()
        if base is None:
            raise NotSentError("the private server is being restarted")
        return base

    def _unreachable(self, base: str, error: Exception) -> errors.AbideError:
        if self._http.closed:
            return errors.ClosedError("the runtime has been closed")
        self._endpoint.failed(base)
        is_unsent = isinstance(error, aiohttp.ClientConnectorError)
        kind = NotSentError if is_unsent else errors.UnreachableError
        return kind(f"no answer from {base}: {str(error) or type(error).__name__}")
