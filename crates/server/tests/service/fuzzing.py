"""Hooks for schemathesis."""

import itertools
from typing import Any

import schemathesis

PRIVATE = "classified"
turns = itertools.count()


@schemathesis.hook
def before_call(context: Any, case: Any, kwargs: Any) -> None:
    """Most requests go to the session that both tenants have, where a random id would be a 404."""
    if next(turns) % 4:
        (case.query or {}).pop("tenant", None)
        is_kept = case.method != "DELETE" or case.path != "/v1/sessions/{id}"
        if case.path.startswith("/v1/sessions/{id}") and is_kept:
            case.path_parameters["id"] = "s"
    (case.query or {}).pop("wait", None)
    if isinstance(case.body, dict):
        case.body.pop("waitMs", None)


@schemathesis.check
def is_not_anothers(context: Any, response: Any, case: Any) -> None:
    assert PRIVATE.encode() not in response.content
