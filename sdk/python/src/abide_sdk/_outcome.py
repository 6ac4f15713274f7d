"""How a prompt ended."""

from typing import Any, Generic

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json
from typing_extensions import TypeVar

from . import types
from .errors import OutputError, PromptError

T = TypeVar("T", default=Any)


class Outcome(types.Outcome, Generic[T]):
    """A prompt's end, with its answer."""

    value: T
    """The answer as the prompt's `output` type. It is None unless such a prompt has completed."""


def completed(outcome: Outcome[T]) -> Outcome[T]:
    """The outcome if its prompt has completed. Any other is raised as a PromptError."""
    if outcome.status != "completed":
        raise PromptError(outcome)
    return outcome


def parse_outcome(outcome: types.Outcome, output: TypeAdapter[T] | None) -> Outcome[T]:
    fields = dict(outcome)
    if output is not None and outcome.status == "completed":
        try:
            fields["value"] = output.validate_json(to_json(outcome.value))
        except ValidationError as error:
            raise OutputError(f"the answer does not fit the output type: {error}") from error
    return Outcome.model_construct(**fields)
