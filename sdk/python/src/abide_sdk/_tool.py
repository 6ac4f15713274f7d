"""Tools and sub-agents, as a program declares them."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import update_wrapper
from typing import Any, Generic, ParamSpec, Protocol, TypedDict, TypeVar, cast, overload

from pydantic import TypeAdapter
from typing_extensions import Unpack

from . import types
from ._guard import AfterCall, BeforeCall, Guard, Predicate, guards
from ._signature import Signature, json_schema
from ._units import Duration, milliseconds, seconds

P = ParamSpec("P")
R = TypeVar("R")


class ToolOptions(TypedDict, total=False):
    """The options of `tool`."""

    name: str
    """Default: the function's name."""
    description: str
    """Default: the function's docstring."""
    repeatable: bool
    """Whether a call may run again after a crash, with the same idempotency key."""
    needs_approval: bool | Predicate
    """Whether a person must approve a call. A function gets those arguments that it names.

    Only False from it lets the call run unasked. If it raises or times out, the call is denied.
    """
    approve_each_call: bool
    """Whether an approval covers only its own call, so that nobody can allow a whole session."""
    before_call: BeforeCall | Sequence[BeforeCall]
    """Guards that give a `Verdict` on a call. Each gets the arguments and `context` it names."""
    after_call: AfterCall | Sequence[AfterCall]
    """Guards that get the text of the output or error first, and return the text to report."""
    guard_timeout: Duration
    """How long each guard, or the `needs_approval` function, may take. Default: 30 s."""
    defers: bool
    """Whether the tool may return `context.defer()`."""
    timeout: Duration
    """How long a call waits for a worker, and then how long it may run. Default: no limit."""
    callback_timeout: Duration
    """How long a deferred call waits. Default: `timeout`, or else a day."""
    approval_timeout: Duration
    """How long an approval waits. Default: as the server is configured."""


class Tool(Generic[P, R]):
    """A function that a model can call. Calling it yourself just runs the function."""

    def __init__(self, function: Callable[P, R], **options: Unpack[ToolOptions]) -> None:
        if unknown := options.keys() - ToolOptions.__annotations__.keys():
            raise TypeError(f"tool() has no option {min(unknown)!r}")
        self.function = function
        self.name = options.get("name") or function.__name__
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"tool {self.name}: return the result in place of yielding it")
        self._signature = Signature(function, self.name)
        approval = options.get("needs_approval", False)
        label, names = f"tool {self.name}:", self._signature.names
        self._predicate = (
            Guard(approval, f"{label} needs_approval", names) if callable(approval) else None
        )
        self._before_call = guards(options.get("before_call", ()), f"{label} before_call", names)
        self._after_call = guards(
            options.get("after_call", ()), f"{label} after_call", names, takes_text=True
        )
        self._guard_timeout = seconds(options.get("guard_timeout", 30))
        if self._after_call and options.get("defers"):
            raise TypeError(
                f"{label} it defers, and `after_call` would not see a callback's result"
            )
        self.definition = types.RemoteTool(
            name=self.name,
            description=options.get("description", self._signature.description),
            input_schema=self._signature.schema,
            repeatable=options.get("repeatable"),
            needs_approval=None if callable(approval) else approval,
            approve_each_call=options.get("approve_each_call"),
            guarded=callable(approval) or bool(self._before_call),
            defers=options.get("defers"),
            timeout_ms=milliseconds(options.get("timeout")),
            callback_timeout_ms=milliseconds(options.get("callback_timeout")),
            approval_timeout_ms=milliseconds(options.get("approval_timeout")),
        )
        update_wrapper(self, function, updated=())

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"


class ToolDecorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> Tool[P, R]: ...


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...


@overload
def tool(**options: Unpack[ToolOptions]) -> ToolDecorator: ...


def tool(
    function: Callable[P, R] | None = None, /, **options: Unpack[ToolOptions]
) -> Tool[P, R] | ToolDecorator:
    """Makes a tool of a typed function, sync or async. `ToolOptions` has the options.

    The model sees the function's name, docstring and parameters, except one of the type `Context`.
    It reads a returned string as it is, another value as JSON, and an exception as a failure.
    """

    def decorate(function: Callable[P, R], /) -> Tool[P, R]:
        return Tool(function, **options)

    return cast(ToolDecorator, decorate) if function is None else decorate(function)


@dataclass(frozen=True)
class Subagent:
    """A tool that runs a child session, and gives its answer as the result.

    Attributes:
        name: The tool's name.
        description: Tells the parent's model when to use it.
        system: The child's system text.
        tools: Those of the runtime's tools that the child has.
        input: The type of its arguments, such as a pydantic model. Default: one text, `prompt`.
        output: The type of its answer. Default: text.
    """

    name: str
    description: str
    _: KW_ONLY
    system: str | None = None
    tools: Sequence[Tool[..., Any]] = ()
    input: type | None = None
    output: type | None = None

    @property
    def definition(self) -> types.SubagentDefinition:
        return types.SubagentDefinition(
            name=self.name,
            description=self.description,
            system=self.system,
            tools=[tool.name for tool in self.tools],
            input_schema=json_schema(TypeAdapter(self.input)) if self.input else None,
            output_schema=json_schema(TypeAdapter(self.output)) if self.output else None,
        )
