"""Guards before and after a call."""

import asyncio
import threading
from datetime import date

import pytest
from support import HANG, TOKEN, last_result, until

from abide_sdk import Context, Runtime, ToolError, Verdict, errors, tool
from abide_sdk._worker import Worker
from abide_sdk.testing import Call

CARD = "4111 1111 1111 1111"


def refund_tool(refunded, **options):
    @tool(**options)
    def refund(cents: int) -> str:
        refunded.append(cents)
        return f"Refunded to {CARD}"

    return refund


def redact(text):
    return text.replace(CARD, "[card]")


def log_of(session):
    return "".join(event.model_dump_json() for event in session.log())


async def hang(*text_of_a_result, **arguments):
    await asyncio.Event().wait()


def test_a_guard_allows_asks_and_denies(start):
    refunded, asked = [], []

    async def limit(cents):
        if cents > 100:
            return Verdict.deny("Far too much")
        return Verdict.ask("A lot") if cents > 10 else Verdict.allow()

    def approve(request):
        asked.append((request.input, request.reason))
        runtime.approve(request.id)

    calls = [Call("refund", cents=cents) for cents in (5, 50, 500)]
    runtime, _ = start(*calls, last_result, tools=[refund_tool(refunded, before_call=limit)])

    assert "Far too much" in runtime.session().run("Go", on_request=approve).text
    assert (refunded, asked) == ([5, 50], [({"cents": 50}, "A lot")])


def test_a_guard_gets_checked_arguments_and_the_context(start):
    seen = []

    def look(day, call: Context):
        seen.append((day, call.tool, call.attributes["user"]))
        return Verdict.allow()

    @tool(before_call=[look, lambda context: Verdict.deny(f"Not in {context.session_id}")])
    def book(day: date) -> None: ...

    runtime, _ = start(Call("book", day="2027-01-31"), last_result, tools=[book])

    assert "Not in s1" in runtime.session("s1", attributes={"user": "ada"}).run("Go").text
    assert seen == [(date(2027, 1, 31), "book", "ada")]


@pytest.mark.parametrize(
    "broken", [lambda: 1 / 0, lambda: True, lambda: Verdict("maybe"), lambda: hang()]
)
def test_a_guard_that_goes_wrong_denies_whatever_the_others_say(start, broken):
    refunded = []
    refund = refund_tool(
        refunded,
        before_call=[lambda: Verdict.ask(), broken],
        needs_approval=lambda: False,
        guard_timeout=0.5,
    )
    runtime, _ = start(Call("refund", cents=5), last_result, tools=[refund])

    assert "a guard" in runtime.session().run("Go").text
    assert refunded == []


def test_a_guard_that_allows_leaves_the_predicate_in_force(start):
    refund = refund_tool([], before_call=Verdict.allow, needs_approval=lambda cents: cents > 1)
    runtime, _ = start(Call("refund", cents=5), tools=[refund])

    assert next(runtime.session().prompt("Go").requests()).tool == "refund"


def test_approve_each_call_refuses_an_approval_for_the_session(start):
    refund = refund_tool([], needs_approval=True, approve_each_call=True)
    runtime, _ = start(Call("refund", cents=5), tools=[refund])
    runtime.session().prompt("Go")
    [request] = until(runtime.requests)

    assert request.once
    with pytest.raises(errors.ApiError):
        runtime.approve(request.id, for_session=True)


def test_outputs_and_errors_are_rewritten_in_order_before_they_are_stored(start):
    async def sign(text, context):
        return f"{text} ({context.tool})"

    @tool(after_call=redact)
    def crash(padding: int) -> str:
        raise ValueError("." * padding + CARD)

    # The second error would be cut in the middle of the number.
    calls = Call("refund", cents=5), Call("crash", padding=0), Call("crash", padding=9978)
    runtime, model = start(
        *calls, "Done", tools=[refund_tool([], after_call=[redact, sign]), crash]
    )
    session = runtime.session()
    session.run("Go")

    output, error, _ = model.requests[-1].results
    assert output == "Refunded to [card] (refund)"
    assert "ValueError: [card]" in error
    assert "4111 " not in log_of(session)


def refuse(text):
    raise ToolError("It has a card number")


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        (lambda text: int(text), "has failed"),
        (lambda text: None, "has failed"),
        (refuse, "It has a card number"),
        (hang, "more than 0.5 s"),
    ],
)
def test_a_result_is_withheld_if_its_guard_goes_wrong(start, broken, reason):
    refund = refund_tool([], after_call=broken, guard_timeout=0.5)
    runtime, _ = start(Call("refund", cents=5), last_result, tools=[refund])
    session = runtime.session()

    text = session.run("Go").text

    assert "withheld" in text
    assert reason in text
    assert CARD not in log_of(session)


def test_no_progress_is_sent_if_a_guard_checks_the_result(serve, monkeypatch):
    sent, beaten = [], threading.Semaphore(0)
    heartbeat = Worker._heartbeat

    async def record(worker, call, progress):
        sent.append(progress)
        beaten.release()
        return await heartbeat(worker, call, progress)

    @tool(after_call=redact)
    def charge(context: Context) -> str:
        context.progress(CARD)
        for _ in range(2):
            assert beaten.acquire(timeout=HANG)
        return "Charged"

    monkeypatch.setattr(Worker, "_heartbeat", record)
    node, _ = serve(Call("charge"), last_result)
    with Runtime.connect(node.url, TOKEN, tools=[charge], lease=2) as runtime:
        assert runtime.session().run("Go").text == "Charged"

    assert set(sent) == {None}


@pytest.mark.parametrize(
    "options",
    [
        {"before_call": lambda euros: None},
        {"after_call": lambda: ""},
        {"after_call": redact, "defers": True},
    ],
)
def test_a_guard_that_cannot_work_is_refused_at_once(options):
    with pytest.raises(TypeError, match="tool refund"):
        refund_tool([], **options)
