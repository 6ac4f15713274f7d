"""The options that `Runtime` and `AsyncRuntime` share."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from . import types
from ._tool import Subagent, Tool
from ._units import Duration

StrPath = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """The options of any runtime."""

    system: str | None
    """The system text of its sessions."""
    tools: Sequence[Tool[..., Any]]
    """The tools that its sessions have, and that this process runs."""
    subagents: Sequence[Subagent]
    """Tools that each run a child session."""
    agent: str | None
    """Adds the tools of one of the server's agents. `default` has the shell and file tools."""
    queue: str | None
    """Where its sessions offer their calls, and where this process claims them."""
    concurrency: int
    """How many calls this process runs at once. With 0, other processes run all. Default: 100."""
    lease: Duration
    """How long a call stays claimed without a heartbeat. Default: 30 s."""
    grace: Duration
    """How long closing waits for running tools, and then for the server's work. Default: 10 s."""
    retry_for: Duration
    """How long a request is retried while the server fails or is away. Default: 60 s."""


class PrivateOptions(Options, total=False):
    """The options of a runtime that starts its own server."""

    model: str | None
    """Such as `anthropic/claude-sonnet-5`. Its key comes from the environment."""
    base_url: str | None
    """The model's server, ending in `/v1`."""
    fallback: Sequence[str]
    """The models to ask, in order, while `model` is overloaded, out of quota or unreachable."""
    config: StrPath | None
    """A configuration file. No other is read."""
    server_args: Sequence[str]
    """More arguments for `abide serve`, such as `["--max-steps", "50"]`."""


class SessionOptions(TypedDict, total=False):
    """The options of a session. All but `system` and `model` count only when it is created."""

    system: str | None
    """Its system text, in place of the runtime's."""
    model: str | None
    """One of the server's configured models, in place of its default."""
    attributes: Mapping[str, str] | None
    """Labels that tools can read."""
    messages: Sequence[types.PastMessage | Mapping[str, Any]]
    """A conversation to begin with, such as `[{"role": "user", "text": "Hello"}]`."""
    token_budget: int | None
    """It is parked once it and its children have spent this many tokens."""
    cost_budget: float | None
    """The same in US dollars. The model must have a known price."""


def check_options(options: Mapping[str, object], allowed: type, owner: str = "the runtime") -> None:
    """A misspelt option is an error, as a misspelt keyword argument is."""
    if unknown := options.keys() - allowed.__annotations__.keys():
        raise TypeError(f"{owner} has no option {min(unknown)!r}")


def server_arguments(options: PrivateOptions) -> list[str]:
    flags = {
        "--model": options.get("model"),
        "--base-url": options.get("base_url"),
        "--config": options.get("config"),
    }
    given = [f"{flag}={os.fspath(value)}" for flag, value in flags.items() if value is not None]
    fallback = options.get("fallback", ())
    if isinstance(fallback, str):
        raise TypeError("fallback takes a list of models")
    return [*given, *(f"--fallback={model}" for model in fallback), *options.get("server_args", ())]


def tools_by_name(options: Options) -> dict[str, Tool[..., Any]]:
    tools: dict[str, Tool[..., Any]] = {}
    for tool in options.get("tools", ()):
        if not isinstance(tool, Tool):
            raise TypeError(f"{tool!r} is not a tool: decorate it with @tool")
        if tools.setdefault(tool.name, tool) is not tool:
            raise ValueError(f"two tools are named {tool.name}")
    return tools
