"""One conversation, as a handle on its routes."""

from __future__ import annotations

import asyncio
import base64
import inspect
import json
import uuid
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, TypeAdapter

from . import types
from ._client import Query, segment
from ._options import StrPath
from ._outcome import Outcome, T, completed
from ._receipt import AsyncReceipt
from ._requests import check_handled
from ._setup import set_up_session
from ._signature import json_schema
from ._stream import follow
from ._units import Duration, micros, timestamp

if TYPE_CHECKING:
    from ._tenant import AsyncTenant


def new_id() -> str:
    """An id that is made here, so that its request is safe to repeat."""
    return uuid.uuid4().hex


class AsyncSession:
    """A conversation that survives crashes. `AsyncRuntime.session` gives one."""

    def __init__(self, tenant: AsyncTenant, id: str, new: types.NewSession) -> None:
        self.id = id
        self._tenant = tenant
        self._new = new
        self._path = f"/v1/sessions/{segment(id)}"
        self._is_open = False

    def __repr__(self) -> str:
        return f"<AsyncSession {self.id}>"

    async def run(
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
        """Sends a prompt as `prompt` does, and waits for its answer.

        `on_request` is called once for each approval or question of the session and its children,
        one at a time. It may be async. If it raises, so does this, and the request stays pending.

        Raises:
            PromptError: The prompt failed, or was interrupted or cancelled.
            WaitTimeoutError: It has not ended within `timeout`. Its work goes on.
        """
        receipt = await self.prompt(text, id=id, output=output, images=images, pdfs=pdfs)
        if on_request is not None:
            async with aclosing(receipt.requests(timeout)) as requests:
                async for request in requests:
                    returned = on_request(request)
                    check_handled(await returned if inspect.isawaitable(returned) else returned)
        return completed(await receipt.outcome(timeout))

    async def prompt(
        self,
        text: str,
        *,
        id: str | None = None,
        output: type[T] | None = None,
        images: Sequence[types.NewImage] = (),
        pdfs: Sequence[StrPath | types.NewPdf] = (),
        delivery: Literal["steer", "queue"] = "steer",
        at: datetime | None = None,
    ) -> AsyncReceipt[T]:
        """Sends a prompt, and returns once it is on disk.

        Args:
            text: What is asked.
            id: The same id again gives the first prompt's receipt, and starts nothing.
            output: The type of the answer, such as a pydantic model.
            images: Images that go with the text.
            pdfs: PDFs that go with it, each a path or a `types.NewPdf`.
            delivery: With `steer` it joins any work in hand at the next step. With `queue` it
                waits until that work has its answer.
            at: It does not run before this time.
        """
        adapter = None if output is None else TypeAdapter(output)
        prompt = types.NewPrompt(
            id=new_id() if id is None else id,
            text=text,
            images=list(images),
            pdfs=[await _pdf(it) for it in pdfs] or None,
            delivery=delivery,
            at=timestamp(at),
            output_schema=None if adapter is None else json_schema(adapter),
        )
        await self.open()
        body = await self._request("POST", "/prompts", prompt)
        return AsyncReceipt(self, types.Receipt.model_validate_json(body), adapter)

    async def open(self) -> None:
        """Creates the session if need be, and gives it this program's system text and tools.

        `run`, `prompt` and `set_schedule` do this first.
        """
        if not self._is_open:
            replace = self._tenant._runtime._defines_sessions
            await set_up_session(self._tenant._client, self._new, replace=replace)
            self._is_open = True

    async def retry(
        self, *, id: str | None = None, output: type[T] | None = None
    ) -> AsyncReceipt[T]:
        """Runs the failed last turn again. `output` is the type that its prompt was given."""
        retry = types.NewRetry(id=new_id() if id is None else id)
        receipt = types.Receipt.model_validate_json(await self._request("POST", "/retry", retry))
        return AsyncReceipt(self, receipt, None if output is None else TypeAdapter(output))

    async def interrupt(self) -> types.Session:
        """Stops the current work, and that of its children. Prompts in the inbox go on hold."""
        return await self._command("/interrupt")

    async def resume(self) -> types.Session:
        """Goes on with work that is on hold or parked."""
        return await self._command("/resume")

    async def compact(self) -> types.Session:
        """Asks for a summary to replace the older part of the model's context."""
        return await self._command("/compact")

    async def revert(self, to: int) -> types.Session:
        """Goes back to the message whose `seq` is `to`."""
        return await self._command("/revert", types.Revert(to=to))

    async def fork(self, id: str | None = None, *, at: int | None = None) -> AsyncSession:
        """Copies the conversation into a new session, up to the message whose `seq` is `at`."""
        copy = await self._command("/fork", types.Fork(id=id, at=at))
        new = self._new.model_copy(update={"id": copy.id, "messages": None})
        return AsyncSession(self._tenant, copy.id, new)

    async def delete(self) -> None:
        """Deletes the session and its children. A running one must be interrupted first."""
        await self._request("DELETE", "", repeatable=False)
        self._is_open = False

    async def set_budget(
        self, *, tokens: int | None = None, cost: float | None = None
    ) -> types.Session:
        """Changes its budget, in tokens or US dollars. One that had run out goes on."""
        budget = types.Budget(tokens=tokens, cost_micros=micros(cost))
        return types.Session.model_validate_json(await self._request("PUT", "/budget", budget))

    async def set_schedule(
        self, name: str, text: str, *, cron: str, timezone: str | None = None
    ) -> types.Schedule:
        """Has the session prompt itself at the times of `cron`, in UTC or an IANA `timezone`."""
        await self.open()
        schedule = types.NewSchedule(cron=cron, text=text, timezone=timezone)
        body = await self._request("PUT", f"/schedules/{segment(name)}", schedule)
        return types.Schedule.model_validate_json(body)

    async def schedules(self) -> list[types.Schedule]:
        """Its schedules, each with its next firing."""
        pages = self._tenant._client.items(types.SchedulePage, f"{self._path}/schedules")
        return [schedule async for schedule in pages]

    async def remove_schedule(self, name: str) -> None:
        """Stops a schedule from firing again."""
        await self._request("DELETE", f"/schedules/{segment(name)}", repeatable=False)

    async def next_request(self, text: str | None = None) -> dict[str, Any]:
        """The body that its model would get next, or after the prompt `text`. Nothing changes."""
        body = await self._request("POST", "/next-request", types.NextPrompt(text=text))
        return dict(json.loads(body))

    async def info(self) -> types.Session:
        """Its status and the reason for it, its attributes and what it has spent."""
        return types.Session.model_validate_json(await self._request("GET", ""))

    async def messages(self) -> list[types.Message]:
        """The transcript, oldest first."""
        path = f"{self._path}/messages"
        pages = self._tenant._client.items(types.MessagePage, path, {"order": "asc"})
        return [message async for message in pages]

    async def children(self) -> list[types.Session]:
        """The sessions that its sub-agents ran in, oldest first."""
        pages = self._tenant._client.items(types.SessionPage, "/v1/sessions", {"parent": self.id})
        return [child async for child in pages]

    async def requests(self) -> list[types.Request]:
        """The approvals and questions that it and its children wait for."""
        pages = self._tenant._client.items(types.RequestPage, "/v1/requests", {"session": self.id})
        return [request async for request in pages]

    def log(self) -> AsyncGenerator[types.Event, None]:
        """The events that are stored now, oldest first."""
        return self._tenant._client.items(types.EventPage, f"{self._path}/log")

    def events(self, *, after: int | None = None) -> AsyncGenerator[types.Frame, None]:
        """Follows the log for ever, from its start or after the event whose `seq` is `after`.

        It reconnects by itself, and neither loses nor repeats an event. Deltas can be lost.
        """
        return follow(self._tenant._client, f"{self._path}/events", after)

    async def _command(self, route: str, body: BaseModel | None = None) -> types.Session:
        # A repeat could act on work that was started after the first attempt.
        reply = await self._request("POST", route, body, repeatable=False)
        return types.Session.model_validate_json(reply)

    async def _request(
        self,
        method: str,
        route: str,
        body: BaseModel | None = None,
        *,
        query: Query | None = None,
        repeatable: bool = True,
    ) -> bytes:
        return await self._tenant._client.request(
            method, self._path + route, body, query=query, repeatable=repeatable
        )


async def _pdf(given: StrPath | types.NewPdf) -> types.NewPdf:
    if isinstance(given, types.NewPdf):
        return given
    path = Path(given)
    data = await asyncio.to_thread(path.read_bytes)
    return types.NewPdf(name=path.name, data=base64.b64encode(data).decode())
