"""HTTP requests to the server, with typed errors and bounded retries."""

import asyncio
import copy
import logging
import random
import time
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from typing import Protocol, TypeVar
from urllib.parse import quote, urlencode

from pydantic import BaseModel, ValidationError

from . import errors, types
from ._endpoint import Endpoint
from ._http import ConnectError, Pool
from ._tokens import NoTokenError

logger = logging.getLogger("abide_sdk")

Item = TypeVar("Item", covariant=True)
Query = Mapping[str, str | int | None]

REQUEST_TIMEOUT = 60.0
# The server sends a comment after each 10 s of silence.
STREAM_SILENCE = 35.0
FIRST_DELAY = 0.02
LONGEST_DELAY = 1.0
# An event can hold a definition or a prompt of 4 MiB, which JSON's escapes make longer.
MAX_LINE_BYTES = 64 << 20
MAX_POOLS = 32


class NotSentError(errors.UnreachableError):
    """No connection was made, so the request has had no effect."""


class RequestTimeoutError(errors.ApiError):
    """The server gave up waiting for the rest of the request, so it has had no effect."""


ERRORS: dict[int, type[errors.ApiError]] = {
    400: errors.InvalidRequestError,
    401: errors.AccessError,
    403: errors.AccessError,
    404: errors.NotFoundError,
    408: RequestTimeoutError,
    409: errors.ConflictError,
    413: errors.InvalidRequestError,
    429: errors.OverloadedError,
}
ERRORS_BY_TYPE: dict[str, type[errors.ApiError]] = {
    "forbidden": errors.ForbiddenError,
    "cursor-expired": errors.CursorExpiredError,
    "spending-limit": errors.SpendingLimitError,
}
WITHOUT_EFFECT = (NotSentError, NoTokenError, RequestTimeoutError, errors.OverloadedError)
TRANSIENT = (*WITHOUT_EFFECT, errors.UnreachableError, errors.ServerError)


class Page(Protocol[Item]):
    @property
    def items(self) -> Sequence[Item]: ...

    @property
    def next(self) -> str | None: ...

    @classmethod
    def model_validate_json(cls, json_data: bytes, /) -> "Page[Item]": ...


class Backoff:
    """The growing waits between attempts, up to a limit on the time since the first failure.

    It sets `outage` when it warns that the server is away.
    """

    def __init__(self, retry_for: float, outage: asyncio.Event) -> None:
        self._retry_for = retry_for
        self._outage = outage
        self.reset()

    def reset(self) -> None:
        self._deadline: float | None = None
        self._delay = FIRST_DELAY

    async def wait(self, error: Exception) -> None:
        """Waits for the next attempt, or raises `error` if the time is up."""
        now = time.monotonic()
        if self._deadline is None:
            self._deadline = now + self._retry_for
        if now >= self._deadline:
            raise error
        reached_longest_delay = self._delay < LONGEST_DELAY <= self._delay * 2
        logger.log(
            logging.WARNING if reached_longest_delay else logging.DEBUG, "Retrying: %s", error
        )
        if reached_longest_delay and not isinstance(error, errors.OverloadedError):
            self._outage.set()
        await asyncio.sleep(self._delay * random.uniform(0.5, 1))
        self._delay = min(self._delay * 2, LONGEST_DELAY)


def segment(name: str) -> str:
    """Quotes an id for use in a path."""
    return quote(name, safe="")


def api_error(status: int, kind: str, detail: str) -> errors.ApiError:
    fallback = errors.ServerError if status >= 500 else errors.ApiError
    return ERRORS_BY_TYPE.get(kind, ERRORS.get(status, fallback))(status, kind, detail)


def _refusal(status: int, body: bytes) -> errors.ApiError:
    # A proxy's errors are not problem documents.
    with suppress(ValidationError):
        problem = types.Problem.model_validate_json(body)
        return api_error(status, problem.type, problem.detail)
    return api_error(status, "unknown", body[:500].decode(errors="replace"))


class Client:
    """Sends requests from the event loop that first uses it."""

    def __init__(self, endpoint: Endpoint, retry_for: float) -> None:
        self._retry_for = retry_for
        self._endpoint = endpoint
        self._pools: dict[str, Pool] = {}
        self._closed = asyncio.Event()
        self._outage = asyncio.Event()
        self._tenant: str | None = None

    def for_tenant(self, tenant: str) -> "Client":
        """A client that names the tenant in each request. It shares this one's connections."""
        client = copy.copy(self)
        client._tenant = tenant
        return client

    def backoff(self, retry_for: float | None = None) -> Backoff:
        return Backoff(self._retry_for if retry_for is None else retry_for, self._outage)

    async def close(self) -> None:
        self._closed.set()
        for pool in self._pools.values():
            pool.close()
        # The sockets are closed in the loop's next round, and the loop may be about to end.
        await asyncio.sleep(0)

    async def request(
        self,
        method: str,
        path: str,
        body: BaseModel | None = None,
        *,
        query: Query | None = None,
        repeatable: bool = True,
        retry_for: float | None = None,
        timeout: float = REQUEST_TIMEOUT,
    ) -> bytes:
        """Sends a request. One that is not `repeatable` is retried only if it had no effect."""
        retried = TRANSIENT if repeatable else WITHOUT_EFFECT
        backoff = self.backoff(retry_for)
        while True:
            try:
                return await self._attempt(method, path, body, query, timeout)
            except retried as error:
                await backoff.wait(error)
            if self._outage.is_set():
                # A wait would hide for a long time that the server is back.
                body, query = _without_wait(body, query)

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

    async def lines(
        self, path: str, query: Query, on_accepted: Callable[[str], None]
    ) -> AsyncGenerator[bytes, None]:
        """Reads the lines of a response that should not end, over one connection.

        `on_accepted` is given the token that the server has accepted.
        """
        target = self._target(path, query)
        token = await self._token()
        try:
            async with aclosing(self._lines(target, token, on_accepted)) as lines:
                async for line in lines:
                    yield line
        except errors.AccessError as error:
            if not self._can_renew_after(error):
                raise
        token = await self._token(refused=token)
        async with aclosing(self._lines(target, token, on_accepted)) as lines:
            async for line in lines:
                yield line

    async def _lines(
        self, target: str, token: str, on_accepted: Callable[[str], None]
    ) -> AsyncGenerator[bytes, None]:
        pool = self._pool()
        unfinished = b""
        try:
            async with aclosing(pool.stream(target, token, STREAM_SILENCE)) as pieces:
                async for status, piece in pieces:
                    self._check(pool, status, piece)
                    on_accepted(token)
                    *lines, unfinished = (unfinished + piece).split(b"\n")
                    if len(unfinished) > MAX_LINE_BYTES:
                        raise errors.AbideError(f"an event is over {MAX_LINE_BYTES} bytes")
                    for line in lines:
                        yield line
            raise ConnectionError("the stream has ended")
        except OSError as error:
            raise self._unreachable(pool, error) from error

    async def _attempt(
        self, method: str, path: str, body: BaseModel | None, query: Query | None, timeout: float
    ) -> bytes:
        token = await self._token()
        try:
            return await self._send(method, self._target(path, query), token, body, timeout)
        except errors.AccessError as error:
            if not self._can_renew_after(error):
                raise
        token = await self._token(refused=token)
        # A wait that outlasted the new token too would look like a refusal of that token.
        body, query = _without_wait(body, query)
        return await self._send(method, self._target(path, query), token, body, timeout)

    async def _send(
        self, method: str, target: str, token: str, body: BaseModel | None, timeout: float
    ) -> bytes:
        pool = self._pool()
        data = b"" if body is None else _encode(body)
        try:
            status, reply = await pool.request(method, target, token, data, timeout)
        except OSError as error:
            raise self._unreachable(pool, error) from error
        self._check(pool, status, reply)
        return reply

    async def _token(self, refused: str | None = None) -> str:
        self._require_open()
        return await self._endpoint.tokens.get(refused)

    def _can_renew_after(self, error: errors.AccessError) -> bool:
        return error.status == 401 and self._endpoint.tokens.can_renew

    def _target(self, path: str, query: Query | None) -> str:
        named = {"tenant": self._tenant, **(query or {})}
        given = {name: value for name, value in named.items() if value is not None}
        return f"{path}?{urlencode(given)}" if given else path

    def _check(self, pool: Pool, status: int, body: bytes) -> None:
        if status >= 500:
            self._endpoint.failed(pool.url)
        elif self._outage.is_set():
            self._outage.clear()
            # It has the level of the warning that it ends, so that whoever saw that sees this.
            logger.warning("Reconnected to %s", pool.url)
        if status >= 300:
            raise _refusal(status, body)

    def _require_open(self) -> None:
        if self._closed.is_set():
            raise errors.ClosedError("the runtime has been closed")

    def _pool(self) -> Pool:
        self._require_open()
        url = self._endpoint.url()
        if url is None:
            raise NotSentError("the private server is being restarted")
        if url not in self._pools:
            # A private server has a new port after each restart.
            if len(self._pools) == MAX_POOLS:
                self._pools.pop(next(iter(self._pools))).close()
            self._pools[url] = Pool(url)
        return self._pools[url]

    def _unreachable(self, pool: Pool, error: OSError) -> errors.AbideError:
        if self._closed.is_set():
            return errors.ClosedError("the runtime has been closed")
        self._endpoint.failed(pool.url)
        kind = NotSentError if isinstance(error, ConnectError) else errors.UnreachableError
        return kind(f"no answer from {pool.url}: {error}")


def _without_wait(body: BaseModel | None, query: Query | None) -> tuple[BaseModel | None, Query]:
    """The same request, to be answered at once. Whoever waits asks again if there is no news."""
    if isinstance(body, types.ClaimRequest):
        body = body.model_copy(update={"wait_ms": 0})
    return body, {**(query or {}), "wait": None}


def _encode(body: BaseModel) -> bytes:
    # An older server refuses a field that it does not know, even at its default value.
    return body.model_dump_json(by_alias=True, exclude_unset=True, exclude_none=True).encode()
