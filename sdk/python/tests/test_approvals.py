"""Approvals and questions."""

from pathlib import Path

import pytest
from support import last_result, until

from abide_sdk import Verdict, errors, tool, types
from abide_sdk.testing import Call


def refund_tool(refunded, **options):
    @tool(**options)
    def refund(order: int, cents: int) -> str:
        refunded.append(cents)
        return "Refunded"

    return refund


def test_a_call_runs_only_once_it_is_approved(start):
    refunded = []
    refund = refund_tool(refunded, needs_approval=True)
    runtime, _ = start(Call("refund", order=7, cents=5), last_result, tools=[refund])
    session = runtime.session()
    receipt = session.prompt("Refund")

    for frame in receipt.events():
        if isinstance(frame, types.EventPermissionRequested1):
            [request] = session.requests()
            assert (request.input, refunded) == ({"order": 7, "cents": 5}, [])
            runtime.approve(frame.data.id, by="ada")

    assert (receipt.outcome().text, refunded) == ("Refunded", [5])
    with pytest.raises(errors.ConflictError):
        runtime.deny(request.id)


async def is_large(cents):
    return cents > 2000


@pytest.mark.parametrize("predicate", [lambda **call: call["cents"] > 2000, is_large])
def test_a_predicate_picks_the_calls_that_need_approval(start, predicate):
    refunded = []
    runtime, _ = start(
        Call("refund", order=7, cents=5),
        Call("refund", order=7, cents=5000),
        last_result,
        tools=[refund_tool(refunded, needs_approval=predicate)],
    )
    receipt = runtime.session().prompt("Refund")
    [request] = until(runtime.requests)

    runtime.deny(request.id, "Too much")

    assert "Too much" in receipt.outcome().text
    assert refunded == [5]


@pytest.mark.parametrize("guards", [[], [Verdict.ask]])
def test_a_predicate_that_raises_denies_the_call(start, guards):
    refunded, asked = [], []
    refund = refund_tool(refunded, needs_approval=lambda: 1 / 0, before_call=guards)
    runtime, _ = start(Call("refund", order=7, cents=5), last_result, tools=[refund])

    def approve(request):
        asked.append(request)
        runtime.approve(request.id)

    assert "a guard has failed" in runtime.session().run("Refund", on_request=approve).text
    assert (refunded, asked) == ([], [])


def test_only_false_from_a_predicate_skips_the_approval(start):
    refund = refund_tool([], needs_approval=lambda: None)
    runtime, _ = start(Call("refund", order=7, cents=5), tools=[refund])

    assert next(runtime.session().prompt("Refund").requests()).tool == "refund"


def test_an_approval_expires(start):
    refunded = []
    refund = refund_tool(refunded, needs_approval=True, approval_timeout=0.05)
    runtime, _ = start(Call("refund", order=7, cents=5), last_result, tools=[refund])

    assert "expired" in runtime.session().run("Refund").text
    assert refunded == []


def test_a_question_is_answered(start):
    Path("abide.toml").write_text('[agents.curious]\ntools = ["question"]\n')
    script = Call("question", question="Which order?"), last_result
    runtime, _ = start(*script, config="abide.toml", agent="curious")
    receipt = runtime.session().prompt("Refund")
    [question] = until(runtime.requests)

    runtime.answer(question.id, "Number 7")

    assert question.text == "Which order?"
    assert "Number 7" in receipt.outcome().text
