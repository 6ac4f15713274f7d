"""Turns a function's types and docstring into what a model sees, and its arguments back."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, get_args, get_type_hints

import docstring_parser
from pydantic import ConfigDict, Field, TypeAdapter, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from ._context import Context


class _WithoutFieldTitles(GenerateJsonSchema):
    """A title only repeats its field's name, and each request to the model would pay for it."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def json_schema(adapter: TypeAdapter[Any]) -> dict[str, Any]:
    return adapter.json_schema(schema_generator=_WithoutFieldTitles)


class Signature:
    """The parameters of a tool's function."""

    def __init__(self, function: Callable[..., object], name: str) -> None:
        hints = get_type_hints(function, include_extras=True)
        parameters = inspect.signature(function).parameters
        self.names = frozenset(parameters)
        self._context_names: list[str] = []
        self._name_of_field: dict[str, str] = {}
        fields: dict[str, Any] = {}
        for parameter in parameters.values():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"tool {name}: a model cannot pass `{parameter}` by its name")
            if parameter.name not in hints:
                raise TypeError(f"tool {name}: give the parameter `{parameter.name}` a type")
            hint = hints[parameter.name]
            if hint is Context or Context in get_args(hint):
                self._context_names.append(parameter.name)
                continue
            # An alias, because pydantic reserves names such as `json` and `schema`.
            field = f"argument_{len(fields)}"
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[field] = (Annotated[hint, Field(alias=parameter.name)], default)
            self._name_of_field[field] = parameter.name
        self._model = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)

        self.schema = json_schema(TypeAdapter(self._model))
        del self.schema["title"]
        docstring = docstring_parser.parse(inspect.getdoc(function) or "")
        self.description = (docstring.description or "").strip()
        for documented in docstring.params:
            if documented.description and documented.arg_name in self.schema["properties"]:
                described = self.schema["properties"][documented.arg_name]
                described.setdefault("description", documented.description)

    def bind(self, arguments: Mapping[str, Any], context: Context) -> dict[str, Any]:
        """Converts a model's arguments to the function's types, or raises ValidationError."""
        # As JSON, because a strict type takes a date or a tuple from nothing else.
        values = self._model.model_validate_json(to_json(arguments))
        bound = {name: getattr(values, field) for field, name in self._name_of_field.items()}
        return bound | dict.fromkeys(self._context_names, context)
