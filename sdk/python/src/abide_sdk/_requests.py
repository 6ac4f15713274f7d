"""Watches for the approvals and questions that a prompt's work waits for."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, Any

from . import types
from .errors import CursorExpiredError

if TYPE_CHECKING:
    from ._session import AsyncSession


async def watch_requests(
    session: AsyncSession, until: Callable[[], Coroutine[Any, Any, object]]
) -> AsyncGenerator[types.Request, None]:
    """Gives each pending request of the session's tree once, until `until` returns or raises.

    The feed only says when to look. The list says what is pending, so an old notice does no harm.
    """
    news = asyncio.Event()
    tasks = [asyncio.create_task(until()), asyncio.create_task(_listen(session, news))]
    for task in tasks:
        task.add_done_callback(lambda _: news.set())
    given: set[str] = set()
    try:
        while not (ended := [task for task in tasks if task.done()]):
            news.clear()
            # It lists again after each, since a request can close while the reader is busy.
            if fresh := [it for it in await session.requests() if it.id not in given]:
                given.add(fresh[0].id)
                yield fresh[0]
            else:
                await news.wait()
        ended[0].result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def check_handled(returned: object) -> None:
    """A handler that means to answer with True or False would leave its prompt waiting for ever."""
    if isinstance(returned, bool):
        raise TypeError(
            f"on_request returned {returned}, which answers nothing: "
            "call the runtime's approve, deny or answer with the request's id"
        )


async def _listen(session: AsyncSession, news: asyncio.Event) -> None:
    while True:
        with suppress(CursorExpiredError):
            async with aclosing(session._tenant.feed(session=session.id)) as notices:
                async for notice in notices:
                    if isinstance(notice, types.FeedNoticeRequestOpened):
                        news.set()
        news.set()
