"""Follows a session's event stream, or the feed, across lost connections."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from functools import cache
from typing import TypeVar

from pydantic import TypeAdapter

from . import types
from ._client import TRANSIENT, Client, Query, api_error

T = TypeVar("T")


@cache
def _frames() -> TypeAdapter[types.Frame]:
    return TypeAdapter(types.Frame)


@cache
def _feed_frames() -> TypeAdapter[types.FeedFrame]:
    return TypeAdapter(types.FeedFrame)


def follow(client: Client, path: str, after: int | None) -> AsyncGenerator[types.Frame, None]:
    """Gives each durable event after `after` exactly once, with the other frames in between."""
    return _reconnecting(client, path, {"after": after}, _frames(), cursor_field="seq")


async def follow_feed(
    client: Client, after: str | None, session: str | None
) -> AsyncGenerator[types.FeedNotice, None]:
    """Gives each notice after `after` exactly once."""
    query = {"after": after, "session": session}
    frames = _reconnecting(client, "/v1/feed", query, _feed_frames(), cursor_field="id")
    async with aclosing(frames):
        async for frame in frames:
            if not isinstance(frame, types.FeedEndError | types.UnknownFeedEnd):
                yield frame


async def _reconnecting(
    client: Client, path: str, query: Query, frames: TypeAdapter[T], cursor_field: str
) -> AsyncGenerator[T, None]:
    backoff = client.backoff()
    last_token = None

    def on_accepted(token: str) -> None:
        nonlocal last_token
        # A stream that ended with its token has not failed, even if it had nothing to say.
        if token != last_token:
            backoff.reset()
        last_token = token

    while True:
        try:
            async with aclosing(client.lines(path, query, on_accepted)) as lines:
                async for line in lines:
                    # The server puts each frame's JSON on one line, and repeats its id in there.
                    if not line.startswith(b"data:"):
                        # A quiet feed has only comments to show that the last outage is over.
                        if line.startswith(b":"):
                            backoff.reset()
                        continue
                    frame = frames.validate_json(line.removeprefix(b"data:"))
                    if isinstance(frame, types.NoticeError | types.FeedEndError):
                        raise api_error(frame.error.status, frame.error.type, frame.error.detail)
                    backoff.reset()
                    query = {**query, "after": getattr(frame, cursor_field, query["after"])}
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
