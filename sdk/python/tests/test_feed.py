"""The feed, and the callback for requests that is built on it."""

import asyncio
import json
from itertools import islice

import pytest
from proxy import LossyProxy
from support import TOKEN, last_result

from abide_sdk import AsyncRuntime, Runtime, Subagent, errors, tool, types
from abide_sdk.testing import Call


@tool(needs_approval=True)
def refund(order: int) -> str:
    return f"Refunded {order}"


def test_the_feed_goes_on_across_a_restart_with_no_gap_or_repeat(serve):
    node, _ = serve("Hello")
    with Runtime.connect(node.url, TOKEN) as runtime:
        feed = runtime.feed()
        runtime.session("a").run("Hi")
        first = next(feed)
        node.kill()
        node.start()
        runtime.session("b").run("Hi")
        runtime.session("c").run("Hi")

        assert isinstance(first, types.FeedNoticePromptEnded)
        assert [it.session for it in (first, *islice(feed, 2))] == ["a", "b", "c"]
        assert next(runtime.feed(after=first.id)).session == "b"
        assert next(runtime.feed(session="c")).session == "c"


def test_a_cursor_from_another_database_has_expired(start):
    runtime, _ = start()

    with pytest.raises(errors.CursorExpiredError):
        next(runtime.feed(after="999"))


def test_the_error_that_ends_the_feed_is_raised(serve):
    problem = {"type": "cursor-expired", "title": "Expired", "status": 410, "detail": "too slow"}
    frame = f"data: {json.dumps({'type': 'error', 'error': problem})}\n\n".encode()
    node, _ = serve()
    with (
        LossyProxy(node.url, answers=lambda path: (200, frame)) as proxy,
        Runtime.connect(proxy.url, TOKEN) as runtime,
        pytest.raises(errors.CursorExpiredError, match="too slow"),
    ):
        next(runtime.feed())


def test_on_request_gets_each_request_of_the_tree_once(start):
    def reply(request):
        if request.step:
            return "Done"
        if request.system.startswith("You help."):
            return Call("refund", order=3)
        return [Call("refund", order=1), Call("refund", order=2), Call("helper", prompt="Go")]

    def approve(request):
        seen.append((request.input["order"], request.session == "root"))
        runtime.approve(request.id)

    seen = []
    helper = Subagent("helper", "Helps", system="You help.", tools=[refund])
    runtime, _ = start(reply, tools=[refund], subagents=[helper])

    assert runtime.session("root").run("Go", on_request=approve).text == "Done"
    assert sorted(seen) == [(1, True), (2, True), (3, False)]


def test_a_request_that_is_left_pending_comes_again_in_the_next_run(start):
    runtime, _ = start(Call("refund", order=7), last_result, tools=[refund])
    session, seen = runtime.session(), []

    with pytest.raises(ZeroDivisionError):
        session.run("Go", id="p", on_request=lambda request: 1 / 0)
    with pytest.raises(errors.WaitTimeoutError):
        session.run("Go", id="p", on_request=seen.append, timeout=1)
    outcome = session.run("Go", id="p", on_request=lambda request: runtime.approve(request.id))

    assert (len(seen), outcome.text) == (1, "Refunded 7")


def test_a_handler_cannot_answer_with_true_or_false(serve):
    async def refuse(request):
        return False

    async def main():
        async with AsyncRuntime.connect(node.url, TOKEN) as runtime:
            await runtime.session("s1").run("Go", id="p", on_request=refuse)

    node, _ = serve(Call("refund", order=7))
    with Runtime.connect(node.url, TOKEN, tools=[refund]) as runtime:
        with pytest.raises(TypeError, match=r"returned True.*approve"):
            runtime.session("s1").run("Go", id="p", on_request=lambda request: True)
        with pytest.raises(TypeError, match="returned False"):
            asyncio.run(main())

        assert len(runtime.requests()) == 1


def test_an_async_program_answers_requests_and_reads_a_tenants_feed(serve):
    node, _ = serve(Call("refund", order=7), last_result)

    async def main():
        runtime = AsyncRuntime.connect(node.url, TOKEN, tools=[refund])
        acme = runtime.tenant("acme")
        async with runtime:
            outcome = await acme.session().run("Go", on_request=lambda it: acme.approve(it.id))
            feed = acme.feed()
            return outcome.text, [(await anext(feed)).type for _ in range(3)]

    assert asyncio.run(main()) == (
        "Refunded 7",
        ["request.opened", "request.closed", "prompt.ended"],
    )
