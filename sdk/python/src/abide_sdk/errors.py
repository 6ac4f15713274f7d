"""The errors that the package raises."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._outcome import Outcome


class AbideError(Exception):
    """The base of all errors of this package."""


class StartupError(AbideError):
    """The private server did not start, or keeps dying. The message has the server's words."""


class ClosedError(AbideError):
    """The runtime is not open."""


class UnreachableError(AbideError):
    """No answer came from the server. The request may have taken effect."""


class WaitTimeoutError(AbideError, TimeoutError):
    """A prompt had no outcome in the time given. Its work goes on. The message has its status."""


class PromptError(AbideError):
    """A prompt failed, or was interrupted or cancelled."""

    def __init__(self, outcome: Outcome[Any]) -> None:
        super().__init__(outcome)
        self.outcome = outcome

    def __str__(self) -> str:
        status, error = self.outcome.status, self.outcome.error
        cause = f": {error.message}" if error else ""
        return f"the prompt ended as {status}{cause}"


class OutputError(AbideError):
    """An answer does not fit the `output` type, for example because a validator refused it."""


class ToolError(AbideError):
    """Raise this in a tool to fail its call. The model reads the message, and nothing is logged."""


class ApiError(AbideError):
    """The server refused a request.

    Attributes:
        status: The HTTP status.
        type: The stable name of the problem, such as `prompt-conflict`.
        detail: The cause and the next step.
    """

    def __init__(self, status: int, type: str, detail: str) -> None:
        super().__init__(status, type, detail)
        self.status = status
        self.type = type
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.detail} ({self.status} {self.type})"


class InvalidRequestError(ApiError):
    """The request is malformed or too large, or names something that is not on offer."""


class AccessError(ApiError):
    """The token is wrong, or does not allow this."""


class ForbiddenError(AccessError):
    """A scoped token lacks the scope, or is for another tenant or session."""


class NotFoundError(ApiError):
    """There is no such session, prompt, request or call."""


class ConflictError(ApiError):
    """The request contradicts what is stored, or the session's state does not allow it now."""


class OverloadedError(ApiError):
    """The server is at one of its limits, and has done nothing."""


class SpendingLimitError(ApiError):
    """The tenant has spent what it may today. The request is not retried."""


class CursorExpiredError(ApiError):
    """The feed no longer has every notice after the cursor. Start again without one."""


class ServerError(ApiError):
    """The server or its store has failed, or is shutting down."""
