"""LLM agent sessions that survive crashes, with tools in Python."""

from . import errors, types
from ._context import Context, Deferred
from ._guard import Verdict
from ._options import Options, PrivateOptions, SessionOptions
from ._outcome import Outcome
from ._receipt import AsyncReceipt
from ._runtime import AsyncRuntime
from ._session import AsyncSession
from ._sync import Receipt, Runtime, Session, Tenant
from ._tenant import AsyncTenant
from ._tool import Subagent, Tool, ToolOptions, tool
from .errors import AbideError, ToolError

__all__ = [
    "AbideError",
    "AsyncReceipt",
    "AsyncRuntime",
    "AsyncSession",
    "AsyncTenant",
    "Context",
    "Deferred",
    "Options",
    "Outcome",
    "PrivateOptions",
    "Receipt",
    "Runtime",
    "Session",
    "SessionOptions",
    "Subagent",
    "Tenant",
    "Tool",
    "ToolError",
    "ToolOptions",
    "Verdict",
    "errors",
    "tool",
    "types",
]
