"""Prompts, output, sub-agents and history."""

import threading
from datetime import datetime, timedelta

import pytest
from pydantic import BaseModel, field_validator
from support import HANG, last_result, until

from abide_sdk import Runtime, Subagent, errors, tool, types
from abide_sdk.testing import Call, Failure, ScriptedModel


class Triage(BaseModel):
    urgent: bool
    team: str

    @field_validator("team")
    @classmethod
    def exists(cls, team):
        if team != "billing":
            raise ValueError("no such team")
        return team


@tool
def lookup(order: int) -> str:
    """Look an order up."""
    return f"Order {order} is paid"


def test_a_new_session_stores_its_definition_once(start):
    runtime, _ = start("Hello", tools=[lookup])
    session = runtime.session("s1")

    session.run("Hi")

    assert sum(isinstance(event, types.EventDefined1) for event in session.log()) == 1


def test_a_prompt_with_the_same_id_runs_once(start):
    runtime, model = start("Hello", system="Be brief.")

    answers = [runtime.session("s1").run("Hi", id="mail:1").text for _ in range(2)]

    assert answers == ["Hello", "Hello"]
    [request] = model.requests
    assert (request.system, request.prompts, request.tools) == ("Be brief.", ["Hi"], [])
    with pytest.raises(errors.ConflictError) as conflict:
        runtime.session("s1").run("Something else", id="mail:1")
    assert conflict.value.type == "prompt-conflict"


def test_a_steering_prompt_joins_the_work_and_a_queued_one_waits(start):
    started, finish = threading.Event(), threading.Event()

    @tool
    def hold() -> bool:
        started.set()
        return finish.wait(HANG)

    runtime, model = start(Call("hold"), "First", "Second", tools=[hold])
    session = runtime.session()
    first = session.prompt("Go")
    assert started.wait(HANG)
    queued = session.prompt("Afterwards", delivery="queue")
    steering = session.prompt("And also")
    with pytest.raises(errors.WaitTimeoutError):
        first.outcome(timeout=0)
    finish.set()

    assert [it.outcome().text for it in (first, steering, queued)] == ["First", "First", "Second"]
    assert model.requests[1].prompts == ["Go", "And also"]
    assert ["".join(it.stream_text()) for it in (first, queued)] == ["First", "Second"]
    assert first.outcome(timeout=0).text == "First"


def test_a_prompt_for_later_can_be_cancelled(start):
    runtime, model = start()
    receipt = runtime.session().prompt("Later", at=datetime.now() + timedelta(hours=1))

    receipt.cancel()

    assert receipt.outcome().status == "cancelled"
    assert [type(it) for it in receipt.events()] == [types.EventPromptCancelled1]
    with pytest.raises(errors.PromptError, match="cancelled"):
        list(receipt.stream_text())
    assert model.requests == []


def test_an_answer_has_the_output_type(start):
    runtime, _ = start('{"urgent": true, "team": "billing"}', '{"urgent": true, "team": "x"}')
    session = runtime.session()

    assert session.run("Triage", output=Triage).value == Triage(urgent=True, team="billing")
    with pytest.raises(errors.OutputError, match="no such team"):
        session.run("Again", output=Triage)


def test_a_failed_prompt_raises_and_can_be_retried(start):
    replies = [Failure(401, "bad key"), "Hello"]
    runtime, _ = start(lambda request: replies.pop(0))
    session = runtime.session()

    with pytest.raises(errors.PromptError, match="bad key") as failed:
        session.run("Hi")

    assert failed.value.outcome.error.type == "auth"
    receipt = session.retry()
    assert "".join(receipt.stream_text()) == "Hello"
    assert receipt.outcome().text == "Hello"


def test_the_text_of_a_failed_prompt_raises_and_its_outcome_is_returned(start):
    runtime, _ = start(Failure(401, "bad key"))
    receipt = runtime.session().prompt("Hi")

    with pytest.raises(errors.PromptError, match="bad key"):
        list(receipt.stream_text())
    assert receipt.outcome().status == "failed"


def test_a_subagent_runs_in_a_child_session(start):
    careful_lookup = tool(lookup.function, needs_approval=True)
    triage = Subagent(
        "triage", "Triage a ticket", system="You triage.", tools=[careful_lookup], output=Triage
    )

    def reply(request):
        if request.system.startswith("You triage."):
            return [Call("lookup", order=7), '{"urgent": false, "team": "billing"}'][request.step]
        return last_result(request) if request.step else Call("triage", prompt="Order 7")

    runtime, model = start(reply, tools=[careful_lookup], subagents=[triage])
    session = runtime.session("root")
    receipt = session.prompt("Go")
    [request] = until(session.requests)
    runtime.approve(request.id)

    assert Triage.model_validate_json(receipt.outcome().text).team == "billing"
    assert [child.id for child in session.children()] == [request.session]
    assert model.requests[2].results == ["Order 7 is paid"]


def test_history_can_be_read_forked_reverted_and_deleted(start):
    runtime, _ = start(*[Call("lookup", order=7)] * 20, "One", "Two", tools=[lookup])
    session = runtime.session("s1")
    session.run("First")
    answer = session.messages()[-1]
    session.run("Second")

    events = list(session.log())
    assert [it.seq for it in events] == list(range(events[0].seq, session.info().head + 1))
    assert len(events) > 100, "the log must be longer than a page"
    assert not any(isinstance(it, types.UnknownEvent) for it in events)

    fork = session.fork("s2", at=answer.seq)
    assert fork.messages()[-1].parts == answer.parts == [types.PartText(type="text", text="One")]
    session.revert(answer.seq)
    assert session.messages()[-1] == answer
    session.delete()
    assert [it.id for it in runtime.sessions()] == ["s2"]
    with pytest.raises(errors.NotFoundError):
        session.info()
    with pytest.raises(errors.NotFoundError):
        next(session.events())


def test_a_session_gets_the_definition_of_the_program_that_prompts_it():
    def offered(**options):
        with Runtime("agents.db", model=model.name, base_url=model.url, **options) as runtime:
            runtime.session("s1").run("Hi")
        return model.requests[-1].tools

    with ScriptedModel(lambda request: "Hello") as model:
        assert {"bash", "read"} <= set(offered(agent="default"))
        assert offered() == []
        assert offered(tools=[lookup]) == ["lookup"]
        assert {"bash", "read"} <= set(offered(agent="default"))
        assert offered(tools=[]) == []


@pytest.mark.parametrize("method", ["retry", "next_request"])
def test_a_retry_or_a_look_at_the_next_request_neither_creates_nor_defines(start, method):
    runtime, _ = start(Failure(401), system="Old.")
    runtime.session("s1").prompt("Hi").outcome()

    with pytest.raises(errors.NotFoundError):
        getattr(runtime.session("mistyped"), method)()
    getattr(runtime.session("s1", system="New."), method)()

    assert [it.id for it in runtime.sessions()] == ["s1"]
    assert "New." not in str(runtime.session("s1").next_request("Hi"))


def test_sessions_are_listed_by_an_attribute(start):
    runtime, _ = start()
    for user in ("ada", "bob"):
        runtime.session(user, attributes={"user": f"id:{user}"}).open()

    assert [it.id for it in runtime.sessions(attribute=("user", "id:ada"))] == ["ada"]


def test_a_schedule_is_set_listed_and_removed(start):
    runtime, _ = start()
    session = runtime.session()

    schedule = session.set_schedule("leap", "Report", cron="0 9 29 2 *", timezone="Europe/Paris")

    assert (schedule.text, schedule.timezone) == ("Report", "Europe/Paris")
    assert session.schedules() == [schedule]
    session.remove_schedule("leap")
    assert session.schedules() == []
