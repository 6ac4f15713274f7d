"""A prompt that is on disk, and the ways to wait for it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import TYPE_CHECKING, Generic

from pydantic import TypeAdapter

from . import types
from ._client import segment
from ._outcome import Outcome, T, completed, parse_outcome
from ._requests import watch_requests
from ._stream import text_of
from ._units import Duration, seconds
from .errors import AbideError, WaitTimeoutError

if TYPE_CHECKING:
    from ._session import AsyncSession

WAIT_SECONDS = 30
# The caller's time is already up when the session's status is read for the error.
STATUS_TIMEOUT = 2.0


class AsyncReceipt(Generic[T]):
    """Proof that a prompt is on disk. Its work goes on whether or not anyone waits for it."""

    def __init__(
        self, session: AsyncSession, receipt: types.Receipt, output: TypeAdapter[T] | None
    ) -> None:
        self.id = receipt.id
        self._session = session
        self._admitted_seq = receipt.admitted_seq
        self._output = output
        self._path = f"/prompts/{segment(receipt.id)}"

    async def outcome(self, timeout: Duration | None = None) -> Outcome[T]:
        """Waits for the prompt to end, through retries and approvals, and returns any outcome.

        Raises:
            WaitTimeoutError: It has not ended within `timeout`.
        """
        try:
            limit = None if timeout is None else seconds(timeout)
            return await asyncio.wait_for(self._wait(), limit)
        except asyncio.TimeoutError:
            # With a short timeout, the server may not even have been asked yet.
            if (outcome := (await self._state(wait=0)).outcome) is not None:
                return parse_outcome(outcome, self._output)
            status = await self._status()
            raise WaitTimeoutError(f"prompt {self.id} has not ended yet: {status}") from None

    def requests(self, timeout: Duration | None = None) -> AsyncGenerator[types.Request, None]:
        """Gives each approval and question of the session's tree once, until this prompt ends.

        Raises:
            WaitTimeoutError: It has not ended within `timeout`.
        """
        return watch_requests(self._session, until=lambda: self.outcome(timeout))

    async def events(self) -> AsyncGenerator[types.Frame, None]:
        """Follows the session from when this prompt enters the conversation until it ends.

        The last frame is the end of the turn, or the prompt's cancellation.
        """
        has_begun = False
        # One event can both admit a prompt and put it in the conversation, so it is read too.
        async with aclosing(self._session.events(after=self._admitted_seq - 1)) as frames:
            async for frame in frames:
                if isinstance(frame, types.EventPromptCancelled1) and frame.data.id == self.id:
                    yield frame
                    return
                if isinstance(frame, types.EventPrompted1) and frame.data.id == self.id:
                    has_begun = True
                if has_begun:
                    yield frame
                    if isinstance(frame, types.EventTurnEnded1):
                        return

    async def stream_text(self) -> AsyncGenerator[str, None]:
        """Gives the text that the model writes for this prompt, with no gap or repeat.

        Raises:
            PromptError: At the end, if the prompt did not complete.
        """
        async with aclosing(self.events()) as frames, aclosing(text_of(frames)) as texts:
            async for text in texts:
                yield text
        completed(await self._wait())

    async def cancel(self) -> None:
        """Takes the prompt out of the inbox. It is a conflict once the model has seen it."""
        await self._session._request("DELETE", self._path)

    async def _wait(self) -> Outcome[T]:
        while (outcome := (await self._state(wait=WAIT_SECONDS)).outcome) is None:
            self._session._tenant._runtime._check_worker()
        return parse_outcome(outcome, self._output)

    async def _status(self) -> str:
        """What the session is doing and why, in words."""
        try:
            session = await asyncio.wait_for(self._session.info(), STATUS_TIMEOUT)
        except (AbideError, asyncio.TimeoutError) as error:
            return f"its session's status could not be read ({str(error) or 'timed out'})"
        status = f"session {session.id} is {session.status}"
        if session.reason is None:
            return status
        fields = session.reason.model_dump(exclude={"type"}, exclude_none=True)
        details = ", ".join(f"{name}={value!r}" for name, value in fields.items())
        status += f", with the reason {session.reason.type}"
        return f"{status} ({details})" if details else status

    async def _state(self, wait: int) -> types.PromptState:
        body = await self._session._request("GET", self._path, query={"wait": wait})
        return types.PromptState.model_validate_json(body)
