"""The token that requests carry, and its renewal."""

import asyncio
import inspect
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future

from .errors import UnreachableError

TokenSource = str | Callable[[], str]

# It is copied into the head of each request.
TOKEN = re.compile(r"[!-~]+")
FUNCTION_TIMEOUT = 30.0


class NoTokenError(UnreachableError):
    """The token function has failed. That counts as an outage, so that no result is given up."""


class Tokens:
    """Holds the current token, for the program's event loop and the worker's alike."""

    def __init__(self, source: TokenSource) -> None:
        if inspect.iscoroutinefunction(source):
            raise TypeError("the token function runs in a thread, so it cannot be async")
        self._function = source if callable(source) else None
        self._current = None if callable(source) else _checked(source)
        self._pending: Future[str] | None = None
        self._lock = threading.Lock()

    @property
    def can_renew(self) -> bool:
        return self._function is not None

    async def get(self, refused: str | None = None) -> str:
        """The token to send. All requests that were `refused` with one token share one renewal."""
        with self._lock:
            if self._current is not None and self._current != refused:
                return self._current
            assert self._function is not None
            self._current = None
            pending = self._pending = self._pending or _call_in_thread(self._function)
        try:
            token = await asyncio.wait_for(asyncio.wrap_future(pending), FUNCTION_TIMEOUT)
        except NoTokenError:
            self._settle(pending, None)
            raise
        except asyncio.TimeoutError:
            self._settle(pending, None)
            raise NoTokenError(f"the token function took over {FUNCTION_TIMEOUT:g} s") from None
        self._settle(pending, token)
        return token

    def _settle(self, pending: Future[str], token: str | None) -> None:
        with self._lock:
            if self._pending is pending:
                self._pending, self._current = None, token


def _call_in_thread(function: Callable[[], str]) -> Future[str]:
    """The function may block, and an executor's threads may all be busy with tools."""
    future: Future[str] = Future()
    # A future that is running cannot be cancelled by one of those who wait for it.
    future.set_running_or_notify_cancel()

    def call() -> None:
        try:
            future.set_result(_checked(function()))
        except Exception as cause:
            error = NoTokenError(f"the token function failed: {type(cause).__name__}: {cause}")
            error.__cause__ = cause
            future.set_exception(error)

    threading.Thread(target=call, name="abide-token", daemon=True).start()
    return future


def _checked(token: object) -> str:
    if not isinstance(token, str):
        raise TypeError(f"a token is a str, not {type(token).__name__}")
    if not TOKEN.fullmatch(token.strip()):
        raise ValueError("a token is printable ASCII, with no spaces")
    return token.strip()
