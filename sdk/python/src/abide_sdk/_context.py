"""What a running tool knows about its call."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from . import types
from ._units import Duration, seconds


@dataclass(frozen=True)
class Deferred:
    """What a tool returns to leave its result to a callback. `Context.defer` makes one."""

    timeout: Duration | None = None


class Context:
    """A tool gets this in a parameter that has this type. Any thread may use it."""

    def __init__(self, call: types.ClaimedCall) -> None:
        self._call = call
        self._cancelled = threading.Event()
        self._on_cancel: Callable[[], object] | None = None
        self._progress: str | None = None

    @property
    def idempotency_key(self) -> str:
        """The same for each attempt of this call. Pass it to any service that takes one."""
        return self._call.id

    @property
    def tool(self) -> str:
        """The tool's name, for a guard that several tools share."""
        return self._call.tool

    @property
    def session_id(self) -> str:
        """The session that made the call."""
        return self._call.session

    @property
    def tenant(self) -> str | None:
        """The session's tenant, if it has one."""
        return self._call.tenant

    @property
    def attributes(self) -> Mapping[str, str]:
        """The session's attributes, which the model cannot change."""
        return self._call.attributes

    @property
    def cancelled(self) -> bool:
        """Whether the call is over, so that the tool should stop. An async tool is cancelled."""
        return self._cancelled.is_set()

    def wait_cancelled(self, timeout: Duration | None = None) -> bool:
        """Blocks until the call is cancelled or the time is up, and returns `cancelled`."""
        return self._cancelled.wait(None if timeout is None else seconds(timeout))

    def progress(self, text: str) -> None:
        """Says what the tool is doing. The latest text goes with the next heartbeat.

        It is not sent if the tool has an `after_call` guard.
        """
        self._progress = text

    def defer(self, timeout: Duration | None = None) -> Deferred:
        """Return this from a tool with `defers=True`. `Runtime.resolve` then gives the result."""
        return Deferred(timeout)

    def _cancel(self) -> None:
        if not self.cancelled:
            self._cancelled.set()
            if self._on_cancel is not None:
                self._on_cancel()
