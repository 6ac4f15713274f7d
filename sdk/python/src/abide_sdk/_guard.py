"""Guards: the program's own functions that check a tool's calls and results."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from ._context import Context


@dataclass(frozen=True)
class Verdict:
    """What a `before_call` guard says about a call."""

    kind: Literal["allow", "ask", "deny"]
    reason: str | None = None

    @staticmethod
    def allow() -> "Verdict":
        """This guard has no objection. Rules, other guards and `needs_approval` still apply."""
        return Verdict("allow")

    @staticmethod
    def ask(reason: str | None = None) -> "Verdict":
        """A person must approve this very call, and reads the reason."""
        return Verdict("ask", reason)

    @staticmethod
    def deny(reason: str) -> "Verdict":
        """The call does not run, and the model reads the reason."""
        return Verdict("deny", reason)


Predicate = Callable[..., bool | Awaitable[bool]]
BeforeCall = Callable[..., Verdict | Awaitable[Verdict]]
AfterCall = Callable[..., str | Awaitable[str]]


class Guard:
    """A function, and which of a call's arguments it asks for by name.

    Args:
        label: Names the tool and the option in an error.
        names: The tool's parameters.
        takes_text: Whether its first parameter is for the text of the result.
    """

    def __init__(
        self,
        function: Callable[..., object],
        label: str,
        names: frozenset[str],
        *,
        takes_text: bool = False,
    ) -> None:
        self._function = function
        self._names: set[str] = set()
        self._context_names: list[str] = []
        parameters = list(inspect.signature(function).parameters.values())
        if takes_text and not parameters:
            raise TypeError(f"{label} needs a parameter for the result's text")
        for parameter in parameters[1:] if takes_text else parameters:
            if parameter.kind is parameter.VAR_KEYWORD:
                self._names |= names
            elif parameter.annotation in (Context, "Context"):
                self._context_names.append(parameter.name)
            elif parameter.name in names:
                self._names.add(parameter.name)
            # A lambda cannot give its parameter a type.
            elif parameter.name == "context":
                self._context_names.append(parameter.name)
            elif parameter.default is parameter.empty:
                raise TypeError(
                    f"{label} takes `{parameter.name}`, which is not a parameter of the tool"
                )

    @property
    def takes_arguments(self) -> bool:
        return bool(self._names)

    def bind(self, arguments: Mapping[str, Any], context: Context) -> Callable[..., object]:
        """The function, given the arguments and the context that it takes."""
        named = {name: arguments[name] for name in self._names}
        return partial(self._function, **(named | dict.fromkeys(self._context_names, context)))


def guards(
    given: Callable[..., object] | Sequence[Callable[..., object]],
    label: str,
    names: frozenset[str],
    *,
    takes_text: bool = False,
) -> list[Guard]:
    """The guards of an option that takes one function or several."""
    functions = [given] if callable(given) else given
    return [Guard(function, label, names, takes_text=takes_text) for function in functions]
