"""The entry point: a server, a client for it, and a worker that runs the program's tools."""

import asyncio
import os
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import AsyncExitStack

from pydantic import BaseModel
from typing_extensions import Self, Unpack

from . import types
from ._client import Client, segment
from ._endpoint import Cluster
from ._options import (
    Options,
    PrivateOptions,
    StrPath,
    check_options,
    server_arguments,
    tools_by_name,
)
from ._server import PrivateServer
from ._session import AsyncSession, new_id
from ._units import seconds
from ._worker import Worker, WorkerSettings
from .errors import ClosedError


class AsyncRuntime:
    """Runs sessions and their tools. Use it in `async with`.

    Args:
        database: A SQLite file or a `postgres://` URL, for a server that the runtime starts.
        options: See `PrivateOptions`.
    """

    def __init__(self, database: StrPath, **options: Unpack[PrivateOptions]) -> None:
        check_options(options, PrivateOptions)
        self._configure(options)
        self._endpoint: PrivateServer | Cluster = PrivateServer(
            os.fspath(database), server_arguments(options), self._settings.name
        )

    @classmethod
    def connect(cls, url: str | Sequence[str], token: str, **options: Unpack[Options]) -> Self:
        """Uses a server that is already running, or several nodes of one cluster."""
        check_options(options, Options)
        runtime = cls.__new__(cls)
        runtime._configure(options)
        runtime._endpoint = Cluster(url, token)
        return runtime

    def _configure(self, options: Options) -> None:
        self._options = options
        self._settings = WorkerSettings(
            name=f"python-{new_id()}",
            tools=tools_by_name(options),
            queue=options.get("queue"),
            concurrency=options.get("concurrency", 64),
            lease=seconds(options.get("lease", 30)),
            grace=seconds(options.get("grace", 10)),
        )
        if self._settings.concurrency < 0:
            raise ValueError("concurrency cannot be negative")
        self._template = _session_template(options)
        self._resources: AsyncExitStack | None = None
        self._open_client: Client | None = None
        self._worker: Worker | None = None

    async def __aenter__(self) -> Self:
        if self._resources is not None:
            raise ClosedError("a runtime can be opened only once")
        self._resources = AsyncExitStack()
        try:
            await self._open(self._resources)
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Lets running tools finish, and ends a private server. Unfinished work stays on disk."""
        if self._resources is not None:
            await self._resources.aclose()

    def session(
        self,
        id: str | None = None,
        *,
        attributes: Mapping[str, str] | None = None,
        system: str | None = None,
        model: str | None = None,
    ) -> AsyncSession:
        """A handle on a session, which its first prompt creates if it does not exist.

        Args:
            id: Default: a new one.
            attributes: Labels that tools can read. They are set only when the session is created.
            system: Its system text, in place of the runtime's.
            model: One of the server's configured models, in place of its default.
        """
        id = new_id() if id is None else id
        new = self._template.model_copy()
        new.id = id
        new.model = model
        new.attributes = None if attributes is None else dict(attributes)
        if system is not None:
            new.system = system
        return AsyncSession(self, id, new)

    def sessions(
        self, *, status: types.Status | None = None
    ) -> AsyncGenerator[types.Session, None]:
        """Lists the sessions, newest first."""
        return self._client.items(types.SessionPage, "/v1/sessions", {"status": status})

    async def requests(self) -> list[types.Request]:
        """The approvals and questions that any session waits for."""
        return [request async for request in self._client.items(types.RequestPage, "/v1/requests")]

    async def approve(
        self, request_id: str, *, for_session: bool = False, by: str | None = None
    ) -> None:
        """Lets a call run, and with `for_session` the later calls of its tool too."""
        if for_session:
            await self._answer(request_id, types.NewAnswerAllowSession(type="allow-session", by=by))
        else:
            await self._answer(request_id, types.NewAnswerAllow(type="allow", by=by))

    async def deny(
        self, request_id: str, reason: str | None = None, *, by: str | None = None
    ) -> None:
        """Refuses a call or declines a question. The model reads the reason."""
        await self._answer(request_id, types.NewAnswerDeny(type="deny", reason=reason, by=by))

    async def answer(self, request_id: str, text: str, *, by: str | None = None) -> None:
        """Answers a question."""
        await self._answer(request_id, types.NewAnswerText(type="text", text=text, by=by))

    async def resolve(
        self, key: str, output: str | None = None, *, error: str | None = None
    ) -> None:
        """Gives the deferred call with this idempotency key its output, or fails it."""
        result = types.CallResult(output=output, error=error)
        await self._client.request("POST", f"/v1/calls/{segment(key)}/result", result)

    async def serve(self) -> None:
        """Waits while this process runs calls: until the runtime is closed, or the worker fails."""
        if self._open_client is None:
            raise ClosedError("the runtime is not open: use it in `async with`")
        if self._worker is None:
            raise ValueError("there is nothing to serve: give the runtime tools, and concurrency")
        await asyncio.wrap_future(self._worker.ended)

    @property
    def _client(self) -> Client:
        if self._open_client is None:
            raise ClosedError("the runtime is not open: use it in `async with`")
        return self._open_client

    def _check_worker(self) -> None:
        """Raises the error that ended the worker, since a prompt could wait for it for ever."""
        if self._worker is not None and self._worker.ended.done():
            self._worker.ended.result()

    async def _answer(self, request_id: str, answer: BaseModel) -> None:
        await self._client.request("POST", f"/v1/requests/{segment(request_id)}", answer)

    async def _open(self, resources: AsyncExitStack) -> None:
        patience = seconds(self._options.get("retry_for", 30))
        if isinstance(self._endpoint, PrivateServer):
            starting = asyncio.ensure_future(asyncio.to_thread(self._endpoint.start))
            resources.push_async_callback(self._stop_server, self._endpoint, starting)
            await asyncio.shield(starting)
        self._open_client = Client(self._endpoint, patience)
        resources.push_async_callback(self._open_client.close)
        if self._settings.tools and self._settings.concurrency:
            self._worker = Worker(self._endpoint, self._settings)
            resources.push_async_callback(self._worker.stop)
            await self._worker.start(patience)

    async def _stop_server(self, server: PrivateServer, starting: asyncio.Future[None]) -> None:
        # A thread cannot be cancelled, so a start that was given up still has to be undone.
        await asyncio.wait([starting])
        if starting.exception() is None:
            holds_claims = self._worker is not None and self._worker.holds_claims
            await asyncio.to_thread(server.stop, holds_claims=holds_claims)


def _session_template(options: Options) -> types.NewSession:
    # The queue is always named, because a session with no definition gets the server's shell.
    new = types.NewSession(
        system=options.get("system"),
        agent=options.get("agent"),
        queue=options.get("queue") or "default",
    )
    if "tools" in options:
        new.tools = [tool.definition for tool in tools_by_name(options).values()]
    if "subagents" in options:
        new.subagents = [subagent.definition for subagent in options["subagents"]]
    return new
