"""The entry point: a server, a client for it, and a worker that runs the program's tools."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import AsyncExitStack

from typing_extensions import Self, Unpack

from . import types
from ._client import Client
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
from ._session import new_id
from ._tenant import AsyncTenant
from ._tokens import TokenSource
from ._units import seconds
from ._worker import Worker, WorkerSettings
from .errors import ClosedError


class AsyncRuntime(AsyncTenant):
    """Runs sessions and their tools. Use it in `async with`.

    Args:
        database: A SQLite file or a `postgres://` URL, for a server that the runtime starts.
        options: See `PrivateOptions`.
    """

    def __init__(self, database: StrPath, **options: Unpack[PrivateOptions]) -> None:
        check_options(options, PrivateOptions)
        self._configure(options)
        self._defines_sessions = True
        self._endpoint: PrivateServer | Cluster = PrivateServer(
            os.fspath(database),
            server_arguments(options),
            self._settings.name,
            self._settings.grace,
        )

    @classmethod
    def connect(
        cls, url: str | Sequence[str], token: TokenSource, **options: Unpack[Options]
    ) -> Self:
        """Uses a server that is already running, or several nodes of one cluster.

        `token` is the token, or a function that returns one. The function is called in a thread,
        at first use and whenever the server refuses the last token.
        """
        check_options(options, Options)
        runtime = cls.__new__(cls)
        runtime._configure(options)
        # A program that connects only to prompt must not take away the tools that others run.
        parts = ("system", "tools", "subagents", "queue")
        runtime._defines_sessions = any(options.get(part) is not None for part in parts)
        runtime._endpoint = Cluster(url, token)
        return runtime

    def _configure(self, options: Options) -> None:
        super().__init__(self, None)
        self._options = options
        self._settings = WorkerSettings(
            name=f"python-{new_id()}",
            tools=tools_by_name(options),
            queue=options.get("queue"),
            concurrency=options.get("concurrency", 100),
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

    def tenant(self, name: str | None) -> AsyncTenant:
        """A view of one tenant, or with None of the default one. It shares this runtime's tools."""
        # A name that is missing by mistake must not reach the default tenant's sessions.
        if not name and name is not None:
            raise ValueError("a tenant must be a name, or None for the default one")
        # To the server, an empty name is the default tenant, and no name can be all of them.
        return AsyncTenant(self, name or "")

    async def serve(self) -> None:
        """Waits while this process runs calls: until the runtime is closed, or the worker fails."""
        self._require_client()
        if self._worker is None:
            raise ValueError("there is nothing to serve: give the runtime tools, and concurrency")
        await asyncio.wrap_future(self._worker.ended)

    def _require_client(self) -> Client:
        if self._open_client is None:
            raise ClosedError("the runtime is not open: use it in `async with`")
        return self._open_client

    def _check_worker(self) -> None:
        """Raises the error that ended the worker, since a prompt could wait for it for ever."""
        if self._worker is not None and self._worker.ended.done():
            self._worker.ended.result()

    async def _open(self, resources: AsyncExitStack) -> None:
        retry_for = seconds(self._options.get("retry_for", 60))
        if isinstance(self._endpoint, PrivateServer):
            starting = asyncio.ensure_future(asyncio.to_thread(self._endpoint.start))
            resources.push_async_callback(self._stop_server, self._endpoint, starting)
            await asyncio.shield(starting)
        self._open_client = Client(self._endpoint, retry_for)
        resources.push_async_callback(self._open_client.close)
        if self._settings.tools and self._settings.concurrency:
            self._worker = Worker(self._endpoint, self._settings)
            resources.push_async_callback(self._worker.stop)
            await self._worker.start(retry_for)

    async def _stop_server(self, server: PrivateServer, starting: asyncio.Future[None]) -> None:
        # A thread cannot be cancelled, so a start that was given up still has to be undone.
        await asyncio.wait([starting])
        if starting.exception() is None:
            holds_claims = self._worker is not None and self._worker.holds_claims
            await asyncio.to_thread(server.stop, holds_claims=holds_claims)


def _session_template(options: Options) -> types.NewSession:
    new = types.NewSession(
        system=options.get("system"),
        agent=options.get("agent"),
        queue=options.get("queue") or None,
    )
    if "tools" in options:
        new.tools = [tool.definition for tool in tools_by_name(options).values()]
    if "subagents" in options:
        new.subagents = [subagent.definition for subagent in options["subagents"]]
    return new
