"""Rewrites the schemas of openapi.json, so that the generated types accept what later servers add.

It reads standard input and writes standard output.
"""

import json
import sys
from typing import Any

Schema = dict[str, Any]

# The server checks requests against its own limits, which a later one may raise.
LIMITS = {"minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "format"}


def reference(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def drop_limits(schema: Schema) -> None:
    for keyword in LIMITS:
        schema.pop(keyword, None)
    # The base class keeps unknown fields, so no class needs a setting of its own.
    if "properties" in schema:
        schema.pop("additionalProperties", None)
    nested = [schema.get("items"), schema.get("additionalProperties")]
    nested += [*schema.get("properties", {}).values(), *schema.get("anyOf", [])]
    for child in nested:
        if isinstance(child, dict):
            drop_limits(child)


def open_union(name: str, union: Schema) -> dict[str, Schema]:
    """Adds a last variant, which has only the tag and the fields that all variants share."""
    tag = union["discriminator"]["propertyName"]
    unknown = {
        "type": "object",
        "description": f"A kind of `{name}` that is newer than this package.",
        "properties": {tag: {"type": "string"}, **union.get("properties", {})},
        "required": sorted({tag, *union.get("required", [])}),
    }
    return {
        f"Known{name}": {"oneOf": union["oneOf"], "discriminator": union["discriminator"]},
        f"Unknown{name}": unknown,
        name: {
            "description": union.get("description", ""),
            "anyOf": [reference(f"Known{name}"), reference(f"Unknown{name}")],
        },
    }


def main() -> None:
    document = json.load(sys.stdin)
    schemas: dict[str, Schema] = document["components"]["schemas"]
    for name, schema in list(schemas.items()):
        drop_limits(schema)
        if "discriminator" in schema:
            schemas.update(open_union(name, schema))
        # The generator would number the payloads of events, and each new event would renumber them.
        fields = schema.get("properties", {})
        if "properties" in fields.get("data", {}):
            schemas[f"{name}Data"] = fields["data"]
            fields["data"] = reference(f"{name}Data")
    json.dump({**document, "paths": {}}, sys.stdout)


if __name__ == "__main__":
    main()
