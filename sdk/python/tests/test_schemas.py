"""What a model sees of a function, and what the generated types accept."""

from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, TypeAdapter

from abide_sdk import Context, Runtime, tool, types


class Address(BaseModel):
    city: str


def test_the_schema_comes_from_the_types_and_the_docstring():
    @tool
    def ship(
        to: Address,
        context: Context,
        json: Annotated[int, Field(gt=0, description="From the field.")],
        speed: Literal["slow", "fast"] = "slow",
    ) -> str:
        """Ship a parcel.

        It cannot be called back.

        Args:
            json: From the docstring.
            speed: How soon it arrives.
        """
        return to.city

    assert ship.definition.description == "Ship a parcel.\n\nIt cannot be called back."
    assert ship.definition.input_schema == {
        "$defs": {
            "Address": {
                "type": "object",
                "title": "Address",
                "properties": {"city": {"type": "string"}},
                "required": ["city"],
            }
        },
        "type": "object",
        "additionalProperties": False,
        "properties": {
            "to": {"$ref": "#/$defs/Address"},
            "json": {"type": "integer", "exclusiveMinimum": 0, "description": "From the field."},
            "speed": {
                "type": "string",
                "enum": ["slow", "fast"],
                "default": "slow",
                "description": "How soon it arrives.",
            },
        },
        "required": ["to", "json"],
    }
    assert ship(Address(city="Oslo"), None, 1) == "Oslo"


def test_a_bound_method_can_be_a_tool():
    class Shop:
        def stock(self, item: str) -> int:
            return len(item)

    assert list(tool(Shop().stock).definition.input_schema["properties"]) == ["item"]


def untyped(order):
    return order


def variadic(*orders: int):
    return orders


def generator(order: int):
    yield order


def typed(order: int):
    return order


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: tool(untyped), "give the parameter `order` a type"),
        (lambda: tool(variadic), "cannot pass"),
        (lambda: tool(generator), "in place of yielding"),
        (lambda: tool(typed, need_approval=True), "no option 'need_approval'"),
        (lambda: tool(typed, needs_approval=lambda cents: True), "takes `cents`"),
        (lambda: Runtime("agents.db", tools=[typed]), "decorate it with @tool"),
        (lambda: Runtime("agents.db", modle="m"), "no option 'modle'"),
    ],
)
def test_a_mistake_in_a_declaration_is_refused(declare, message):
    with pytest.raises(TypeError, match=message):
        declare()


def test_the_types_accept_what_a_later_server_adds():
    failure = types.Failure.model_validate({"type": "new-kind", "message": "m", "cost": 3})
    assert (failure.type, failure.model_extra) == ("new-kind", {"cost": 3})

    reason = TypeAdapter(types.Reason).validate_python({"type": "new-reason", "until": 5})
    assert isinstance(reason, types.UnknownReason)

    frames = TypeAdapter(types.Frame)
    event = {"seq": 9, "type": "session.next.new.1", "time": 1, "data": {"a": 1}}
    assert frames.validate_python(event) == types.UnknownEvent(**event)
    assert isinstance(frames.validate_python({"type": "new-notice"}), types.UnknownNotice)
