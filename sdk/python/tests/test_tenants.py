"""Tenants, through views and through scoped tokens."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import HANG, PRICES, TOKEN, last_result, until

from abide_sdk import Context, Runtime, errors, tool, types
from abide_sdk._binary import find_binary
from abide_sdk.testing import Call


@pytest.fixture(autouse=True)
def _signing_key(monkeypatch):
    monkeypatch.setenv("ABIDE_SIGNING_KEY", "a-signing-key-that-only-these-tests-use")


def token(scope):
    command = [find_binary(), "token", "--tenant=acme", f"--scope={scope}", "--expires-in=1h"]
    return subprocess.check_output(command, text=True)


@tool(needs_approval=lambda: False)
def whose(context: Context) -> str:
    return str(context.tenant)


def test_one_worker_serves_all_tenants_and_each_view_sees_only_its_own(start):
    Path("abide.toml").write_text(PRICES)
    runtime, _ = start(Call("whose"), last_result, tools=[whose], config="abide.toml")

    for name in ("acme", "bolt", None):
        assert runtime.tenant(name).session("same-id").run("Go").text == str(name)

    for name in ("acme", "bolt", None):
        view = runtime.tenant(name)
        assert [it.tenant for it in view.sessions()] == [name]
        assert [it.key for it in view.usage(by="tenant")] == [name]
        assert next(view.feed()).tenant == name
    assert {it.key for it in runtime.usage(by="tenant")} == {"acme", "bolt", None}


def test_an_empty_name_does_not_reach_the_default_tenant(start):
    runtime, _ = start()

    with pytest.raises(ValueError, match="tenant"):
        runtime.tenant("")


def test_a_tenants_request_and_callback_go_through_its_view(start):
    keys = []

    @tool(needs_approval=True, defers=True)
    def ship(context: Context) -> object:
        keys.append(context.idempotency_key)
        return context.defer()

    runtime, _ = start(Call("ship"), last_result, tools=[ship])
    acme = runtime.tenant("acme")
    session = acme.session()
    receipt = session.prompt("Go")
    [request] = until(acme.requests)
    assert runtime.tenant("bolt").requests() == []

    acme.approve(request.id)
    until(lambda: isinstance(session.info().reason, types.ReasonCallback))
    acme.resolve(keys[0], "Shipped")

    assert receipt.outcome().text == "Shipped"


def test_a_tenants_call_keeps_its_lease(start):
    @tool
    def slow(context: Context) -> str:
        return "Cancelled" if context.wait_cancelled(1.5) else "Finished"

    runtime, _ = start(Call("slow"), last_result, tools=[slow], lease=1)

    assert runtime.tenant("acme").session().run("Go").text == "Finished"


def test_a_token_without_manage_creates_only_plain_sessions(serve):
    node, _ = serve("Hello")
    with Runtime.connect(node.url, token("read,prompt")) as runtime:
        session = runtime.session()

        assert session.run("Hi").text == "Hello"
        assert (session.info().tenant, session.info().queue) == ("acme", None)
        with pytest.raises(errors.ForbiddenError):
            runtime.session(system="Be brief.").open()
        with pytest.raises(errors.ForbiddenError):
            runtime.tenant("bolt").requests()


def test_a_token_with_only_work_serves(serve):
    node, _ = serve(Call("whose"), last_result)
    with (
        Runtime.connect(node.url, TOKEN, tools=[whose], concurrency=0) as front,
        ThreadPoolExecutor() as threads,
    ):
        with Runtime.connect(node.url, token("work"), tools=[whose]) as worker:
            serving = threads.submit(worker.serve)
            assert front.tenant("acme").session().run("Go").text == "acme"
        assert serving.result(HANG) is None


def test_a_spending_limit_is_not_retried(start):
    Path("abide.toml").write_text(f"{PRICES}[tenants.limits]\ndaily_tokens = 1\n")
    # With retries, the test would run into its time limit.
    runtime, _ = start("Hello", config="abide.toml", retry_for=3600)
    session = runtime.tenant("acme").session()
    session.run("Hi")

    with pytest.raises(errors.SpendingLimitError):
        session.prompt("Again")
