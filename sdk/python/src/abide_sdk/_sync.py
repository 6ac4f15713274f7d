"""The sync interface, which runs the async one on an event loop in another thread.

A method that needs no wrapping of its result takes one line here.
"""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Sequence
from contextlib import closing
from datetime import datetime
from functools import wraps
from typing import Any, Concatenate, Generic, Literal, ParamSpec, TypeVar

from typing_extensions import Self, Unpack

from . import types
from ._loop import LoopThread
from ._options import Options, PrivateOptions, SessionOptions, StrPath
from ._outcome import Outcome, T, completed
from ._receipt import AsyncReceipt
from ._requests import check_handled
from ._runtime import AsyncRuntime
from ._session import AsyncSession
from ._tenant import AsyncTenant
from ._tokens import TokenSource
from ._units import Duration

P = ParamSpec("P")
R = TypeVar("R")
Inner = TypeVar("Inner")


class _Wrapper(Generic[Inner]):
    def __init__(self, inner: Inner, thread: LoopThread) -> None:
        self._inner = inner
        self._thread = thread


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate[_Wrapper[Any], P], R]:
    @wraps(method)
    def call(self: _Wrapper[Any], /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._thread.run(method(self._inner, *args, **kwargs))

    return call


def _iterating(
    method: Callable[Concatenate[Any, P], AsyncGenerator[R, None]],
) -> Callable[Concatenate[_Wrapper[Any], P], Generator[R, None, None]]:
    @wraps(method)
    def call(self: _Wrapper[Any], /, *args: P.args, **kwargs: P.kwargs) -> Generator[R, None, None]:
        items = method(self._inner, *args, **kwargs)

        async def step() -> list[R]:
            async for item in items:
                return [item]
            return []

        # If the reader stops early, the event loop closes `items` once nothing refers to it.
        while batch := self._thread.run(step()):
            yield from batch

    return call


class Receipt(_Wrapper[AsyncReceipt[T]]):
    """Proof that a prompt is on disk. Its work goes on whether or not anyone waits for it."""

    @property
    def id(self) -> str:
        return self._inner.id

    def outcome(self, timeout: Duration | None = None) -> Outcome[T]:
        """Waits for the prompt to end, as `AsyncReceipt.outcome` does."""
        return self._thread.run(self._inner.outcome(timeout))

    requests = _iterating(AsyncReceipt.requests)
    events = _iterating(AsyncReceipt.events)
    stream_text = _iterating(AsyncReceipt.stream_text)
    cancel = _blocking(AsyncReceipt.cancel)


class Session(_Wrapper[AsyncSession]):
    """A conversation that survives crashes. `Runtime.session` gives one."""

    @property
    def id(self) -> str:
        return self._inner.id

    def __repr__(self) -> str:
        return f"<Session {self.id}>"

    def run(
        self,
        text: str,
        *,
        id: str | None = None,
        output: type[T] | None = None,
        images: Sequence[types.NewImage] = (),
        pdfs: Sequence[StrPath | types.NewPdf] = (),
        timeout: Duration | None = None,
        on_request: Callable[[types.Request], object] | None = None,
    ) -> Outcome[T]:
        """Sends a prompt, and waits for its answer. See `AsyncSession.run`.

        `on_request` runs in the calling thread, so it can block and can use the runtime.
        """
        if inspect.iscoroutinefunction(on_request):
            raise TypeError("an async on_request needs an AsyncRuntime")
        receipt = self.prompt(text, id=id, output=output, images=images, pdfs=pdfs)
        if on_request is not None:
            with closing(receipt.requests(timeout)) as requests:
                for request in requests:
                    check_handled(on_request(request))
        return completed(receipt.outcome(timeout))

    def prompt(
        self,
        text: str,
        *,
        id: str | None = None,
        output: type[T] | None = None,
        images: Sequence[types.NewImage] = (),
        pdfs: Sequence[StrPath | types.NewPdf] = (),
        delivery: Literal["steer", "queue"] = "steer",
        at: datetime | None = None,
    ) -> Receipt[T]:
        """Sends a prompt, and returns once it is on disk. See `AsyncSession.prompt`."""
        sending = self._inner.prompt(
            text, id=id, output=output, images=images, pdfs=pdfs, delivery=delivery, at=at
        )
        return Receipt(self._thread.run(sending), self._thread)

    def retry(self, *, id: str | None = None, output: type[T] | None = None) -> Receipt[T]:
        """Runs the failed last turn again. `output` is the type that its prompt was given."""
        return Receipt(self._thread.run(self._inner.retry(id=id, output=output)), self._thread)

    def fork(self, id: str | None = None, *, at: int | None = None) -> Session:
        """Copies the conversation into a new session, up to the message whose `seq` is `at`."""
        return Session(self._thread.run(self._inner.fork(id, at=at)), self._thread)

    open = _blocking(AsyncSession.open)
    interrupt = _blocking(AsyncSession.interrupt)
    resume = _blocking(AsyncSession.resume)
    compact = _blocking(AsyncSession.compact)
    revert = _blocking(AsyncSession.revert)
    delete = _blocking(AsyncSession.delete)
    set_budget = _blocking(AsyncSession.set_budget)
    set_schedule = _blocking(AsyncSession.set_schedule)
    schedules = _blocking(AsyncSession.schedules)
    remove_schedule = _blocking(AsyncSession.remove_schedule)
    next_request = _blocking(AsyncSession.next_request)
    info = _blocking(AsyncSession.info)
    messages = _blocking(AsyncSession.messages)
    children = _blocking(AsyncSession.children)
    requests = _blocking(AsyncSession.requests)
    log = _iterating(AsyncSession.log)
    events = _iterating(AsyncSession.events)


class Tenant(_Wrapper[AsyncTenant]):
    """One tenant's sessions, requests, feed and usage. `Runtime.tenant` gives one."""

    def session(self, id: str | None = None, **options: Unpack[SessionOptions]) -> Session:
        """A handle on a session, which its first prompt creates. See `SessionOptions`."""
        return Session(self._inner.session(id, **options), self._thread)

    sessions = _iterating(AsyncTenant.sessions)
    feed = _iterating(AsyncTenant.feed)
    usage = _blocking(AsyncTenant.usage)
    requests = _blocking(AsyncTenant.requests)
    approve = _blocking(AsyncTenant.approve)
    deny = _blocking(AsyncTenant.deny)
    answer = _blocking(AsyncTenant.answer)
    resolve = _blocking(AsyncTenant.resolve)


class Runtime(Tenant):
    """Runs sessions and their tools, until it is closed. Any thread may use it.

    Args:
        database: A SQLite file or a `postgres://` URL, for a server that the runtime starts.
        options: See `PrivateOptions`.
    """

    _inner: AsyncRuntime

    def __init__(self, database: StrPath, **options: Unpack[PrivateOptions]) -> None:
        self._open(AsyncRuntime(database, **options))

    @classmethod
    def connect(
        cls, url: str | Sequence[str], token: TokenSource, **options: Unpack[Options]
    ) -> Self:
        """Uses a server that is already running. See `AsyncRuntime.connect`."""
        runtime = cls.__new__(cls)
        runtime._open(AsyncRuntime.connect(url, token, **options))
        return runtime

    def _open(self, inner: AsyncRuntime) -> None:
        super().__init__(inner, LoopThread("abide-runtime"))
        try:
            self._thread.run(inner.__aenter__())
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Lets running tools finish, and ends a private server. Unfinished work stays on disk."""
        if self._thread.is_open:
            try:
                self._thread.run(self._inner.close())
            finally:
                self._thread.stop()

    def tenant(self, name: str | None) -> Tenant:
        """A view of one tenant, or with None of the default one. It shares this runtime's tools."""
        return Tenant(self._inner.tenant(name), self._thread)

    serve = _blocking(AsyncRuntime.serve)
