"""Against servers that are already running."""

import asyncio
import logging
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme
from proxy import LossyProxy
from support import HANG, TOKEN, Node, last_result, until

from abide_sdk import Runtime, Subagent, errors, tool, types
from abide_sdk.testing import Call


@tool
def ping() -> str:
    return "pong"


def test_one_program_prompts_and_another_serves(serve):
    node, model = serve(Call("ping"), last_result)
    with Runtime.connect(node.url, TOKEN, tools=[ping], queue="q", concurrency=0) as front:
        session = front.session()
        receipt = session.prompt("Go")
        until(lambda: isinstance(session.info().reason, types.ReasonNoWorker))

        with ThreadPoolExecutor() as threads:
            with Runtime.connect(node.url, TOKEN, tools=[ping], queue="q") as worker:
                serving = threads.submit(worker.serve)
                assert receipt.outcome().text == "pong"
                assert not serving.done()
            assert serving.result(HANG) is None

    assert model.requests[0].tools == ["ping"]


def test_a_program_with_no_tools_gets_none_of_the_servers(serve):
    node, model = serve("Hello")
    with Runtime.connect(node.url, TOKEN) as runtime:
        runtime.session().run("Hi")

    assert model.requests[0].tools == []


def test_a_program_with_no_definition_changes_only_the_system_text(serve):
    node, model = serve(Call("ping"), last_result)
    options = {"tools": [ping], "subagents": [Subagent("helper", "Helps")], "queue": "q"}
    with (
        Runtime.connect(node.url, TOKEN, system="Old.", agent="default", **options) as owner,
        Runtime.connect(node.url, TOKEN) as bare,
    ):
        owner.session("s1").open()
        session = bare.session("s1", system="New.")
        session.open()

        assert session.info().queue == "q"
        assert session.run("Go").text == "pong"

    assert model.requests[0].system.startswith("New.")
    assert {"ping", "helper", "bash"} <= set(model.requests[0].tools)


def test_a_plain_session_keeps_the_servers_tools_when_it_gets_a_system_text(serve):
    node, model = serve("Hello")
    with Runtime.connect(node.url, TOKEN) as runtime:
        plain = types.NewSession(id="s1")
        runtime._thread.run(runtime._inner._client.request("POST", "/v1/sessions", plain))
        runtime.session("s1", system="New.").run("Hi")

    assert model.requests[0].system.startswith("New.")
    assert "bash" in model.requests[0].tools


def test_a_program_with_no_definition_can_add_an_agent_and_removes_none(serve):
    def offered(**options):
        with Runtime.connect(node.url, TOKEN, **options) as runtime:
            runtime.session("s1").run("Hi")
        return {"ping", "bash"} & set(model.requests[-1].tools)

    node, model = serve(lambda request: "Hello")

    assert offered(tools=[ping]) == {"ping"}
    assert offered(agent="default") == {"ping", "bash"}
    assert offered() == {"ping", "bash"}
    assert offered(tools=[ping]) == {"ping"}


def test_a_wrong_token_and_a_server_that_is_away_are_typed_errors(serve):
    node, _ = serve()
    with pytest.raises(errors.AccessError):
        Runtime.connect(node.url, "wrong", tools=[ping])

    node.kill()
    with pytest.raises(errors.UnreachableError):
        Runtime.connect(node.url, TOKEN, tools=[ping], retry_for=0.1)


def test_a_worker_that_is_refused_later_stops_serving(serve):
    node, _ = serve()
    with Runtime.connect(node.url, TOKEN, tools=[ping]) as runtime:
        node.kill()
        node.environment["ABIDE_TOKEN"] = f"{TOKEN}-rotated"
        node.start()

        with pytest.raises(errors.AccessError):
            runtime.serve()


def test_the_end_of_an_outage_is_logged_once(serve, caplog):
    def warnings():
        return [it.getMessage() for it in caplog.records if it.levelno >= logging.WARNING]

    node, _ = serve(Call("ping"), last_result)
    with Runtime.connect(node.url, TOKEN, tools=[ping]) as runtime:
        node.kill()
        until(warnings)
        node.start()
        # No call is on offer, so a claim that waited would get no answer in time.
        until(lambda: len(warnings()) == 2)
        assert runtime.session().run("Go").text == "pong"

    retrying, reconnected = warnings()
    assert retrying.startswith("Retrying: no answer from")
    assert reconnected == f"Reconnected to {node.url}"


def test_a_wait_that_times_out_says_what_the_session_waits_for(serve):
    failures = []

    def answers(path):
        return failures[0] if failures and path == "/v1/sessions/s1" else None

    node, _ = serve(Call("ping"))
    with (
        LossyProxy(node.url, answers=answers) as proxy,
        Runtime.connect(proxy.url, TOKEN, tools=[ping], concurrency=0, retry_for=3600) as runtime,
    ):
        session = runtime.session("s1")
        receipt = session.prompt("Go", id="p")
        until(lambda: isinstance(session.info().reason, types.ReasonNoWorker))
        with pytest.raises(errors.WaitTimeoutError) as raised:
            receipt.outcome(timeout=0)
        assert str(raised.value) == (
            "prompt p has not ended yet: session s1 is waiting, "
            "with the reason no-worker (queue='default', tool='ping')"
        )

        # With the usual retries, the test would run into its time limit.
        failures.append((503, b"away"))
        with pytest.raises(errors.WaitTimeoutError, match="could not be read"):
            receipt.outcome(timeout=0)


def test_work_moves_to_another_node(serve, stack, tmp_path):
    first, model = serve(Call("kill_the_first_node"), last_result)
    second = Node(tmp_path / "agents.db", model, tmp_path, "--lease=1s")
    stack.callback(second.kill)

    @tool
    def kill_the_first_node() -> str:
        first.kill()
        return "Killed"

    with Runtime.connect([first.url, second.url], TOKEN, tools=[kill_the_first_node]) as runtime:
        assert runtime.session().run("Go").text == "Killed"


def test_lost_responses_neither_lose_nor_repeat_anything(serve):
    lost, runs = [], []
    result_repeated = threading.Event()

    def loses_the_first_of_each_kind(path, reply):
        kind = path.rpartition("/")[2]
        if kind == "result" and kind in lost:
            result_repeated.set()
        if kind in lost or reply == b'{"items":[]}':
            return False
        lost.append(kind)
        return True

    @tool
    def once() -> str:
        runs.append(None)
        return "Once"

    node, model = serve(Call("once"), last_result)
    with (
        LossyProxy(node.url, loses_the_first_of_each_kind) as proxy,
        Runtime.connect(proxy.url, TOKEN, tools=[once]) as runtime,
    ):
        session = runtime.session()
        assert session.run("Go").text == "Once"
        assert result_repeated.wait(HANG)
        # A second interrupt could stop other work, so it is for the caller to send.
        with pytest.raises(errors.UnreachableError):
            session.interrupt()

    assert {"sessions", "definition", "prompts", "claim", "result"} <= set(lost)
    assert (len(runs), model.requests[-1].prompts) == (1, ["Go"])


@pytest.mark.parametrize("route", ["prompts", "claim", "result"])
def test_a_request_that_timed_out_is_sent_again(serve, route):
    refusals = [(408, b"too slow")] * 2

    def answers(path):
        return refusals.pop() if path.endswith(route) and refusals else None

    node, _ = serve(Call("ping"), last_result)
    with (
        LossyProxy(node.url, answers=answers) as proxy,
        Runtime.connect(proxy.url, TOKEN, tools=[ping], lease=2) as runtime,
    ):
        assert runtime.session().run("Go").text == "pong"

    assert refusals == []


@pytest.mark.parametrize("status", [400, 408])
def test_a_refused_heartbeat_does_not_cancel_the_tool(serve, status):
    refusals, beaten_again = [(status, b"no")], threading.Event()

    def answers(path):
        if not path.endswith("heartbeat"):
            return None
        if refusals:
            return refusals.pop()
        return beaten_again.set()

    @tool
    async def slow() -> str:
        await asyncio.to_thread(beaten_again.wait, HANG)
        return "Finished"

    node, _ = serve(Call("slow"), last_result)
    with (
        LossyProxy(node.url, answers=answers) as proxy,
        Runtime.connect(proxy.url, TOKEN, tools=[slow], lease=3) as runtime,
    ):
        assert runtime.session().run("Go").text == "Finished"


def test_https_needs_a_trusted_certificate(serve, monkeypatch):
    node, _ = serve("Hello")
    authority = trustme.CA()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)

    with LossyProxy(node.url, tls=tls) as proxy:
        with pytest.raises(errors.UnreachableError, match="certificate"):
            Runtime.connect(proxy.url, TOKEN, tools=[ping], retry_for=0)

        authority.cert_pem.write_to_path("authority.pem")
        monkeypatch.setenv("SSL_CERT_FILE", "authority.pem")
        with Runtime.connect(proxy.url, TOKEN) as runtime:
            assert runtime.session().run("Hi").text == "Hello"


@pytest.mark.parametrize(
    ("url", "token"),
    [
        ("127.0.0.1:1", TOKEN),
        ([], TOKEN),
        ("http://127.0.0.1:1", "a\nb"),
        ("http://127.0.0.1:1", ""),
    ],
)
def test_a_malformed_url_or_token_is_refused(url, token):
    with pytest.raises(ValueError, match=r"URL|token"):
        Runtime.connect(url, token)
