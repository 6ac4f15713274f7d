"""What can be done with one tenant's sessions as a whole."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel
from typing_extensions import Unpack

from . import types
from ._client import Client, Query, segment
from ._options import SessionOptions, check_options
from ._session import AsyncSession, new_id
from ._stream import follow_feed
from ._units import micros, timestamp

if TYPE_CHECKING:
    from ._runtime import AsyncRuntime


class AsyncTenant:
    """One tenant's sessions, requests, feed and usage. `AsyncRuntime.tenant` gives one.

    A runtime is one too. It names no tenant, so its token decides what it reaches.
    """

    def __init__(self, runtime: AsyncRuntime, name: str | None) -> None:
        self._runtime = runtime
        self._name = name

    def session(self, id: str | None = None, **options: Unpack[SessionOptions]) -> AsyncSession:
        """A handle on a session, which its first prompt creates if it does not exist.

        Args:
            id: Default: a new one.
            options: See `SessionOptions`.
        """
        check_options(options, SessionOptions, "a session")
        id = new_id() if id is None else id
        new = self._runtime._template.model_copy()
        new.id = id
        new.model = options.get("model")
        if (attributes := options.get("attributes")) is not None:
            new.attributes = dict(attributes)
        if (system := options.get("system")) is not None:
            new.system = system
        if messages := options.get("messages"):
            new.messages = types.NewSession.model_validate({"messages": messages}).messages
        tokens, cost = options.get("token_budget"), options.get("cost_budget")
        if tokens is not None or cost is not None:
            new.budget = types.Budget(tokens=tokens, cost_micros=micros(cost))
        return AsyncSession(self, id, new)

    def sessions(
        self, *, status: types.Status | None = None, attribute: tuple[str, str] | None = None
    ) -> AsyncGenerator[types.Session, None]:
        """Lists the sessions, newest first. `attribute` is a key and the value it must have."""
        query = {"status": status}
        if attribute is not None:
            key, value = attribute
            query["attribute"] = f"{key}:{value}"
        return self._client.items(types.SessionPage, "/v1/sessions", query)

    def feed(
        self, after: str | None = None, session: str | None = None
    ) -> AsyncGenerator[types.FeedNotice, None]:
        """Follows the notices for ever. It reconnects by itself, and neither loses nor repeats one.

        Args:
            after: The `id` of the last notice that was handled. Default: start at the oldest.
            session: Only the notices of this session and its children.

        Raises:
            CursorExpiredError: Some notices after the cursor are no longer kept.
        """
        return follow_feed(self._client, after, session)

    async def usage(
        self,
        by: Literal["model", "tenant", "day"] = "model",
        *,
        start: datetime | None = None,
        end: datetime | None = None,
    ) -> list[types.UsageTotal]:
        """What has been spent, on each day in UTC that the range touches."""
        query: Query = {"by": by, "from": timestamp(start), "to": timestamp(end)}
        return [it async for it in self._client.items(types.UsageTotalPage, "/v1/usage", query)]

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

    @property
    def _client(self) -> Client:
        client = self._runtime._require_client()
        return client if self._name is None else client.for_tenant(self._name)

    async def _answer(self, request_id: str, answer: BaseModel) -> None:
        await self._client.request("POST", f"/v1/requests/{segment(request_id)}", answer)
