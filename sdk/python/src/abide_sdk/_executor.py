"""Runs the program's tools and guards, and turns what they do into reports for the server."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from . import types
from ._context import Context, Deferred
from ._guard import Guard, Verdict
from ._tool import Tool
from ._units import milliseconds
from .errors import ToolError

logger = logging.getLogger("abide_sdk.tools")

MAX_ERROR_LENGTH = 10_000
# The server's limit. A far larger body would be cut off with no answer, and be sent again for ever.
MAX_RESULT_BYTES = 4 << 20
# The model must not take this failure for a sign that the tool had no effect.
UNSENDABLE = "The tool ran, but its result cannot be sent"

T = TypeVar("T")


class Report(NamedTuple):
    """A request that ends a claim: `POST /v1/calls/{id}/{route}`."""

    route: str
    body: BaseModel


class Raised(NamedTuple):
    """How a function of the program went wrong."""

    message: str
    is_expected: bool
    """Whether the message was written for the model to read, as that of a ToolError is."""


def failure(call: types.ClaimedCall, message: str) -> Report:
    """The report for a call that went wrong. In the guard stage, that denies it."""
    if call.stage == "guard":
        return _verdict(call, Verdict.deny(message))
    return Report("result", types.CallResult(token=call.token, error=_shortened(message)))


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
        self._tool_threads = ThreadPoolExecutor(threads, thread_name_prefix="abide-tool")
        # A sync guard keeps its thread after its timeout, and must not take one from the tools.
        self._guard_threads = ThreadPoolExecutor(threads, thread_name_prefix="abide-guard")

    def close(self) -> None:
        self._tool_threads.shutdown(wait=False)
        self._guard_threads.shutdown(wait=False)

    async def execute(self, call: types.ClaimedCall, context: Context) -> Report:
        tool = self._tools[call.tool]
        if call.stage == "guard":
            return _verdict(call, await self._judge(tool, call, context))
        if call.stage == "run":
            return await self._run(tool, call, context)
        return failure(call, f"this worker does not know the stage `{call.stage}`")

    async def _judge(
        self, tool: Tool[..., Any], call: types.ClaimedCall, context: Context
    ) -> Verdict:
        """The strictest verdict of the tool's `before_call` guards and its predicate."""
        if not tool.definition.guarded:
            return Verdict.ask("this worker has no guard or needs_approval predicate for the tool")
        verdict = Verdict.allow()
        for guard in tool._before_call:
            said = await self._consult(guard, Verdict, tool, call, context)
            if isinstance(said, Raised):
                return Verdict.deny(_reason(said))
            if said.kind not in ("allow", "ask"):
                return Verdict.deny(said.reason or "a guard has denied the call")
            if verdict.kind == "allow":
                verdict = said
        if tool._predicate is not None:
            asks = await self._consult(tool._predicate, object, tool, call, context)
            if isinstance(asks, Raised):
                return Verdict.deny(_reason(asks))
            # Only a predicate that returns False lets the call run unasked.
            if asks is not False and verdict.kind == "allow":
                return Verdict.ask()
        return verdict

    async def _run(self, tool: Tool[..., Any], call: types.ClaimedCall, context: Context) -> Report:
        ended = await self._call(
            lambda: tool.function(**_arguments(tool, call, context)),
            _output,
            self._tool_threads,
            context,
        )
        if isinstance(ended, Deferred):
            timeout = milliseconds(ended.timeout)
            return Report("defer", types.Deferral(token=call.token, timeout_ms=timeout))
        # An error is shortened only after the guards, which could miss half of a secret.
        text = ended.message if isinstance(ended, Raised) else ended
        for guard in tool._after_call:
            rewritten = await self._consult(guard, str, tool, call, context, text)
            if isinstance(rewritten, Raised):
                cause = _reason(rewritten)
                return failure(call, f"The call has ended, but its result is withheld: {cause}")
            text = rewritten
        if isinstance(ended, Raised):
            return failure(call, text)
        output = encodable(text)
        if len(output.encode()) > MAX_RESULT_BYTES:
            return failure(call, f"{UNSENDABLE}: it is over 4 MiB")
        return Report("result", types.CallResult(token=call.token, output=output))

    async def _consult(
        self,
        guard: Guard,
        returns: type[T],
        tool: Tool[..., Any],
        call: types.ClaimedCall,
        context: Context,
        *text: str,
    ) -> T | Raised:
        """Runs a guard within its time limit. It must return a value of the type `returns`."""

        def begin() -> object:
            # A guard that takes only the text can also rewrite the error for bad arguments.
            needs_arguments = guard.takes_arguments or call.stage == "guard"
            arguments = _arguments(tool, call, context) if needs_arguments else {}
            return guard.bind(arguments, context)(*text)

        def check(value: object) -> T:
            if not isinstance(value, returns):
                found = type(value).__name__
                raise TypeError(f"it returned {found} in place of a {returns.__name__}")
            return value

        try:
            running = self._call(begin, check, self._guard_threads, context)
            return await asyncio.wait_for(running, tool._guard_timeout)
        except asyncio.TimeoutError:
            logger.error("A guard of %s timed out in session %s", call.tool, call.session)
            return Raised(f"a guard took more than {tool._guard_timeout:g} s", is_expected=True)

    async def _call(
        self,
        function: Callable[[], object],
        convert: Callable[[object], T],
        threads: ThreadPoolExecutor,
        context: Context,
    ) -> T | Raised:
        """Runs a function of the program, sync or async, and converts its value where it ran."""

        def begin() -> T | Raised | Awaitable[object]:
            try:
                value = function()
                return value if inspect.isawaitable(value) else convert(value)
            # Even SystemExit must end only the call, or the call would never get a result.
            except BaseException as error:
                return _raised(context, error)

        ended = await asyncio.get_running_loop().run_in_executor(threads, begin)
        if not isinstance(ended, Awaitable):
            return ended
        finishing = self._finish(ended, convert, context)
        return await asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(finishing, self._program_loop)
        )

    async def _finish(
        self, running: Awaitable[object], convert: Callable[[object], T], context: Context
    ) -> T | Raised:
        task = asyncio.current_task()
        assert task is not None
        context._on_cancel = lambda: self._program_loop.call_soon_threadsafe(task.cancel)
        if context.cancelled:
            task.cancel()
        try:
            return convert(await running)
        except asyncio.CancelledError:
            # The function may have had its effect, so no report must say that it failed.
            raise
        except BaseException as error:
            return _raised(context, error)
        finally:
            context._on_cancel = None


def _arguments(tool: Tool[..., Any], call: types.ClaimedCall, context: Context) -> dict[str, Any]:
    try:
        return tool._signature.bind(call.input, context)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, it['loc']))}: {it['msg']}" for it in error.errors())
        raise ToolError(f"Invalid arguments. {'; '.join(faults)}") from error


def _output(value: object) -> str | Deferred:
    if isinstance(value, str | Deferred):
        return value
    try:
        return to_json(value, fallback=str).decode()
    except Exception as error:
        logger.exception("A tool has returned a value that JSON cannot carry")
        raise ToolError(f"{UNSENDABLE}: {error}") from error


def _raised(context: Context, error: BaseException) -> Raised:
    if isinstance(error, ToolError):
        return Raised(str(error), is_expected=True)
    logger.error("%s failed in session %s", context.tool, context.session_id, exc_info=error)
    return Raised(f"{type(error).__name__}: {error}", is_expected=False)


def _reason(raised: Raised) -> str:
    # A guard's exception can quote the very text that the guard is there to hide.
    return raised.message if raised.is_expected else "a guard has failed"


def _verdict(call: types.ClaimedCall, verdict: Verdict) -> Report:
    reason = None if verdict.reason is None else _shortened(str(verdict.reason))
    body = types.CallVerdict(token=call.token, verdict=verdict.kind, reason=reason)
    return Report("verdict", body)


def _shortened(message: str) -> str:
    return encodable(message[:MAX_ERROR_LENGTH])
