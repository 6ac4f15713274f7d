"""Follows a session's event stream across lost connections."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from functools import cache

from pydantic import TypeAdapter

from . import types
from ._client import TRANSIENT, Backoff, Client, api_error


@cache
def _frames() -> TypeAdapter[types.Frame]:
    return TypeAdapter(types.Frame)


async def follow(client: Client, path: str, after: int | None) -> AsyncGenerator[types.Frame, None]:
    """Gives each durable event after `after` exactly once, with the other frames in between."""
    backoff = Backoff(client.patience)
    while True:
        try:
            async with aclosing(client.lines(path, {"after": after})) as lines:
                async for line in lines:
                    # The server puts each frame's JSON on one line, and repeats its id as `seq`.
                    if not line.startswith(b"data:"):
                        continue
                    frame = _frames().validate_json(line.removeprefix(b"data:"))
                    if isinstance(frame, types.NoticeError):
                        raise api_error(frame.error.status, frame.error.type, frame.error.detail)
                    backoff = Backoff(client.patience)
                    after = getattr(frame, "seq", after)
                    yield frame
        except TRANSIENT as error:
            await backoff.wait(error)


async def text_of(frames: AsyncIterator[types.Frame]) -> AsyncGenerator[str, None]:
    """Gives the model's text as it arrives. What lost deltas held comes when their part ends."""
    message = None
    given: dict[int, int] = {}  # The UTF-8 bytes so far, for each open part of that message.
    async for frame in frames:
        match frame:
            case types.EventStepStarted1():
                message, given = frame.seq, {}
            case types.EventTextStarted1():
                given[frame.data.part] = 0
            case types.Delta(type="text.delta"):
                if frame.message == message and frame.offset == given.get(frame.part):
                    given[frame.part] += len(frame.text.encode())
                    yield frame.text
            case types.EventTextEnded1():
                if rest := frame.data.text.encode()[given.pop(frame.data.part, 0) :]:
                    yield rest.decode(errors="replace")
