"""How calls run, fail and end."""

import asyncio
import datetime
import queue
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel, field_validator
from support import HANG, last_result, until

from abide_sdk import Context, ToolError, errors, tool, types
from abide_sdk.testing import Call


class Booking(BaseModel):
    day: datetime.date

    @field_validator("day")
    @classmethod
    def is_a_weekday(cls, day):
        if day.weekday() > 4:
            raise ValueError("closed at weekends")
        return day


def test_a_tool_gets_typed_arguments_and_its_context(start):
    seen = []

    @tool
    def book(booking: Booking, context: Context, seats: int = 2) -> Booking:
        seen.append((booking.day, seats, context.session_id, context.attributes))
        seen.append(context.idempotency_key)
        return booking

    runtime, model = start(Call("book", booking={"day": "2030-01-31"}), last_result, tools=[book])
    session = runtime.session("s1", attributes={"user": "ada"})

    assert session.run("Book").text == '{"day":"2030-01-31"}'
    [key] = [it.data.key for it in session.log() if isinstance(it, types.EventToolCalled1)]
    assert seen == [(datetime.date(2030, 1, 31), 2, "s1", {"user": "ada"}), key]
    assert model.requests[0].tools == ["book"]


def test_the_model_hears_of_each_way_that_a_call_can_go_wrong(start, caplog):
    @tool
    def act(how: str, context: Context) -> object:
        if how == "refuse":
            raise ToolError("no such order")
        if how == "exit":
            sys.exit(3)
        results = {"huge": "x" * (5 << 20), "bytes": "a\udcffb", "defer": context.defer()}
        return results[how]

    @tool
    async def act_async() -> None:
        sys.exit(4)

    @tool
    def book(booking: Booking) -> None:
        raise AssertionError("the validator lets no weekend through")

    calls = [Call("act", how=how) for how in ("refuse", "bug", "exit", "huge", "bytes", "defer")]
    calls += [Call("act_async"), Call("book", booking={"day": "2030-02-02"})]
    runtime, model = start(calls, "Done", tools=[act, act_async, book])
    runtime.session().run("Go")

    expected = ["no such order", "KeyError: 'bug'", "SystemExit: 3", "over 4 MiB", "a?b"]
    expected += ["defer was refused", "SystemExit: 4", "closed at weekends"]
    for part, result in zip(expected, model.requests[-1].results, strict=True):
        assert part in result
    assert "KeyError: 'bug'" in caplog.text
    assert "no such order" not in caplog.text


@pytest.mark.parametrize(
    "value", [b"\xff", {"name": "\udcff"}, "é" * (3 << 20)], ids=["bytes", "text", "long"]
)
def test_a_result_that_cannot_be_sent_does_not_look_like_a_failure_to_act(start, value):
    @tool
    def act() -> object:
        return value

    runtime, _ = start(Call("act"), last_result, tools=[act])

    assert "The tool ran, but its result cannot be sent" in runtime.session().run("Go").text


def test_a_tool_that_is_cancelled_from_outside_has_an_unknown_outcome(start):
    tasks = queue.Queue()

    @tool
    async def charge() -> None:
        tasks.put(asyncio.current_task())
        await asyncio.Event().wait()

    runtime, _ = start(Call("charge"), last_result, tools=[charge], lease=1)
    receipt = runtime.session().prompt("Go")
    task = tasks.get(timeout=HANG)

    task.get_loop().call_soon_threadsafe(task.cancel)

    assert "unknown" in receipt.outcome().text


def test_no_more_calls_run_at_once_than_concurrency_allows(start):
    started, finish = queue.Queue(), threading.Event()

    @tool
    def hold() -> str:
        started.put(None)
        return str(finish.wait(HANG))

    runtime, model = start([Call("hold")] * 3, "Done", tools=[hold], concurrency=2)
    session = runtime.session()
    receipt = session.prompt("Go")
    started.get(timeout=HANG)
    started.get(timeout=HANG)

    claims = [it for it in session.log() if isinstance(it, types.EventToolClaimed1)]
    finish.set()
    assert len(claims) == 2
    assert receipt.outcome().text == "Done"
    assert model.requests[-1].results == ["True"] * 3


def test_many_threads_share_one_runtime(start):
    @tool
    def whose(context: Context) -> str:
        return context.session_id

    runtime, _ = start(Call("whose"), last_result, tools=[whose], concurrency=3)
    names = [f"s{number}" for number in range(12)]
    with ThreadPoolExecutor(len(names)) as threads:
        assert list(threads.map(lambda it: runtime.session(it).run("Go").text, names)) == names


@pytest.mark.parametrize("is_async", [False, True])
def test_an_interrupt_cancels_the_tool(start, is_async):
    started, cancelled = threading.Event(), threading.Event()

    def blocks(context: Context) -> None:
        started.set()
        if context.wait_cancelled(HANG):
            cancelled.set()

    async def awaits() -> None:
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    work = tool(awaits if is_async else blocks, name="work")
    runtime, _ = start(Call("work"), tools=[work], lease=1)
    session = runtime.session()
    receipt = session.prompt("Go", id="p1")
    assert started.wait(HANG)

    session.interrupt()

    assert cancelled.wait(HANG)
    assert receipt.outcome().status == "interrupted"
    with pytest.raises(errors.PromptError, match="interrupted"):
        session.run("Go", id="p1")


def test_a_timeout_ends_the_call_and_cancels_the_tool(start):
    cancelled = queue.Queue()

    @tool(timeout=datetime.timedelta(seconds=1))
    def slow(context: Context) -> None:
        cancelled.put(context.wait_cancelled(HANG))

    runtime, _ = start(Call("slow"), "Done", tools=[slow], lease=1)
    session = runtime.session()
    session.run("Go")

    assert cancelled.get(timeout=HANG)
    assert session.messages()[1].parts[0].state.error.type == "timeout"


def test_a_deferred_call_gets_its_result_from_a_callback(start):
    keys = queue.Queue()

    @tool(defers=True)
    def export(context: Context) -> object:
        keys.put(context.idempotency_key)
        return context.defer(timeout=3600)

    runtime, _ = start(Call("export"), last_result, tools=[export])
    session = runtime.session()
    receipt = session.prompt("Export")
    key = keys.get(timeout=HANG)
    until(lambda: isinstance(session.info().reason, types.ReasonCallback))

    runtime.resolve(key, "9,000 rows")
    runtime.resolve(key, "9,000 rows")

    assert receipt.outcome().text == "9,000 rows"
    with pytest.raises(errors.ConflictError):
        runtime.resolve(key, error="it failed")


def test_an_async_tool_that_calls_the_sync_runtime_fails_and_does_not_hang(start):
    @tool
    async def peek() -> object:
        return runtime.requests()

    runtime, _ = start(Call("peek"), last_result, tools=[peek])
    assert "use asyncio.to_thread" in runtime.session().run("Go").text
