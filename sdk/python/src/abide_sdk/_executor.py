"""Runs the program's tools and predicates, and turns what they do into reports for the server."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from . import types
from ._context import Context, Deferred
from ._tool import Tool
from ._units import milliseconds
from .errors import ToolError

logger = logging.getLogger("abide_sdk.tools")

MAX_ERROR_LENGTH = 10_000


class Report(NamedTuple):
    """A request that ends a claim: `POST /v1/calls/{id}/{route}`."""

    route: str
    body: BaseModel


def failure(call: types.ClaimedCall, message: str) -> Report:
    """The report for a call that went wrong. A guard that went wrong leaves it to a person."""
    message = encodable(message[:MAX_ERROR_LENGTH])
    if call.stage == "guard":
        return Report("verdict", types.CallVerdict(token=call.token, verdict="ask", reason=message))
    return Report("result", types.CallResult(token=call.token, error=message))


def encodable(text: str) -> str:
    """Replaces lone surrogates, as in a file name that is not UTF-8, which JSON cannot carry."""
    return text if text.isascii() else text.encode(errors="replace").decode()


class Executor:
    """Runs sync functions in a pool of threads, and async ones on the program's event loop.

    None of the program's code runs on the caller's loop, so no tool can hold up a heartbeat.
    """

    def __init__(
        self, tools: Mapping[str, Tool[..., Any]], loop: asyncio.AbstractEventLoop, threads: int
    ) -> None:
        self._tools = tools
        self._program_loop = loop
        self._threads = ThreadPoolExecutor(threads, thread_name_prefix="abide-tool")

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    async def execute(self, call: types.ClaimedCall, context: Context) -> Report:
        if call.stage not in ("run", "guard"):
            return failure(call, f"this worker does not know the stage `{call.stage}`")
        loop = asyncio.get_running_loop()
        ended = await loop.run_in_executor(self._threads, self._begin, call, context)
        if isinstance(ended, Report):
            return ended
        finishing = self._finish(call, context, ended)
        return await asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(finishing, self._program_loop)
        )

    def _begin(self, call: types.ClaimedCall, context: Context) -> Report | Awaitable[object]:
        """Calls the function. An async one only returns its coroutine here."""
        try:
            value = self._bind(call, context)()
            return value if inspect.isawaitable(value) else _report(call, value)
        # Even SystemExit must end only the call, or the call would never get a result.
        except BaseException as error:
            return _report_error(call, context, error)

    async def _finish(
        self, call: types.ClaimedCall, context: Context, running: Awaitable[object]
    ) -> Report:
        task = asyncio.current_task()
        assert task is not None
        context._on_cancel = lambda: self._program_loop.call_soon_threadsafe(task.cancel)
        if context.cancelled:
            task.cancel()
        try:
            return _report(call, await running)
        except BaseException as error:
            return _report_error(call, context, error)
        finally:
            context._on_cancel = None

    def _bind(self, call: types.ClaimedCall, context: Context) -> Callable[[], object]:
        tool = self._tools[call.tool]
        try:
            arguments = tool.signature.bind(call.input, context)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, it['loc']))}: {it['msg']}" for it in error.errors())
            raise ToolError(f"Invalid arguments. {'; '.join(faults)}") from error
        if call.stage == "run":
            return partial(tool.function, **arguments)
        if tool.guard is None:
            raise ToolError("this worker has no needs_approval predicate for the tool")
        return partial(tool.guard.predicate, **tool.guard.select(arguments))


def _report(call: types.ClaimedCall, value: object) -> Report:
    if call.stage == "guard":
        if not isinstance(value, bool):
            raise TypeError(f"needs_approval returned {type(value).__name__} in place of a bool")
        verdict = "ask" if value else "allow"
        return Report("verdict", types.CallVerdict(token=call.token, verdict=verdict))
    if isinstance(value, Deferred):
        timeout = milliseconds(value.timeout)
        return Report("defer", types.Deferral(token=call.token, timeout_ms=timeout))
    # The tool has had its effect, so a value that JSON lacks must not make the call look failed.
    text = encodable(value) if isinstance(value, str) else to_json(value, fallback=str).decode()
    return Report("result", types.CallResult(token=call.token, output=text))


def _report_error(call: types.ClaimedCall, context: Context, error: BaseException) -> Report:
    if isinstance(error, ToolError):
        return failure(call, str(error))
    if not (context.cancelled and isinstance(error, asyncio.CancelledError)):
        logger.error("%s failed in session %s", call.tool, call.session, exc_info=error)
    return failure(call, f"{type(error).__name__}: {error}")
