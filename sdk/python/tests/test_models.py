"""Fallback models, budgets, and what a session sends to its model."""

import base64
import json
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from support import PRICES, until

from abide_sdk import errors, types
from abide_sdk.testing import Failure


def test_a_fallback_answers_for_an_overloaded_model(start):
    def reply(request):
        return Failure(503) if request.body["model"] == "scripted" else request.body["model"]

    runtime, _ = start(reply, fallback=["openai-chat/spare"])

    assert runtime.session().run("Hi").text == "spare"


@pytest.mark.parametrize(
    ("budget", "reason", "raised"),
    [
        ({"token_budget": 1}, types.ReasonTokenBudget, {"tokens": 100_000}),
        ({"cost_budget": 0.000001}, types.ReasonCostBudget, {"cost": 100}),
    ],
)
def test_a_budget_parks_a_session_until_it_is_raised(start, budget, reason, raised):
    Path("abide.toml").write_text(PRICES)
    runtime, _ = start("One", "Two", config="abide.toml")
    session = runtime.session(**budget)
    session.run("Hi")
    receipt = session.prompt("Again")
    until(lambda: isinstance(session.info().reason, reason))

    info = session.set_budget(**raised)

    assert (info.token_budget, info.cost_budget_micros) in [(100_000, None), (None, 100_000_000)]
    assert receipt.outcome().text == "Two"


def test_the_next_request_is_what_the_model_then_gets(start):
    runtime, model = start("Hello", system="Be brief.")
    session = runtime.session()
    session.open()

    body = session.next_request("Hi & bye")

    assert model.requests == []
    session.run("Hi & bye")
    assert model.requests[0].body == body


def test_a_session_starts_from_messages(start):
    runtime, model = start(lambda request: "Still paid")
    messages = [
        types.PastMessageUser(role="user", text="Order 7?"),
        {"role": "assistant", "calls": [{"id": "c1", "name": "lookup", "arguments": "{}"}]},
        {"role": "tool", "call_id": "c1", "text": "Paid"},
    ]
    session = runtime.session(messages=messages)

    session.run("And now?")
    session.fork().run("Sure?")

    assert model.requests[0].prompts == ["Order 7?", "And now?"]
    assert model.requests[0].results == ["Paid"]
    with pytest.raises(errors.InvalidRequestError, match=r"messages\["):
        runtime.session(messages=messages[2:]).open()


def test_a_pdf_reaches_the_model(start):
    data = b"%PDF-1.4\n1 0 obj<<>>endobj\nstartxref\n0\n%%EOF\n"
    Path("terms.pdf").write_bytes(data)
    runtime, model = start("Read")

    runtime.session().run("Read this", pdfs=["terms.pdf"])

    assert base64.b64encode(data).decode() in json.dumps(model.requests[0].body)
    with pytest.raises(errors.InvalidRequestError):
        runtime.session().prompt("Read this", pdfs=[types.NewPdf(name="a.pdf", data="bm8=")])


def test_usage_is_totalled_over_a_range_of_days(start):
    Path("abide.toml").write_text(PRICES)
    runtime, _ = start("Hello", config="abide.toml")
    session = runtime.session()
    session.run("Hi")
    now, days = datetime.now(timezone.utc), timedelta(days=2)

    [total] = runtime.usage(by="day", start=now - days, end=now + days)

    assert total.cost_micros == session.info().usage.cost_micros > 0
    assert runtime.usage(start=now + days) == runtime.usage(end=now - days) == []
