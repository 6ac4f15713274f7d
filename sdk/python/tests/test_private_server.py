"""The child's start, restarts and end."""

import os
import signal
import threading
from pathlib import Path

import pytest
from support import HANG, last_result, until

from abide_sdk import Context, Runtime, errors, tool
from abide_sdk.testing import Call, ScriptedModel


def child_of(runtime):
    return runtime._inner._endpoint._child.process


def test_a_startup_error_has_the_servers_message():
    with pytest.raises(errors.StartupError, match="nowhere"):
        Runtime("agents.db", model="nowhere/m")

    assert list(Path("agents.db-workers").iterdir()) == []


def test_a_missing_binary_is_a_startup_error(monkeypatch):
    monkeypatch.setenv("ABIDE_BINARY", "no-such-program")

    with pytest.raises(errors.StartupError, match="no-such-program"):
        Runtime("agents.db", model="openai-chat/m")


def test_the_child_is_restarted_and_a_running_call_keeps_its_claim(start):
    children = []

    @tool
    def kill_the_server() -> str:
        children.append(child_of(runtime))
        children[-1].kill()
        return "Reported after the restart"

    runtime, _ = start(Call("kill_the_server"), last_result, tools=[kill_the_server])

    assert runtime.session().run("Go").text == "Reported after the restart"
    [killed] = children
    assert killed.returncode == -signal.SIGKILL
    assert child_of(runtime).pid != killed.pid


def test_restarts_are_bounded(start):
    Path("abide.toml").touch()
    runtime, _ = start(config="abide.toml")
    Path("abide.toml").write_text("not = valid = toml")
    child = child_of(runtime)
    os.kill(child.pid, signal.SIGKILL)
    child.wait()

    with pytest.raises(errors.StartupError, match=r"(?s)after 5 restarts.*abide\.toml"):
        runtime.requests()


def test_closing_lets_a_tool_finish_and_ends_the_child(start):
    started = threading.Event()

    @tool
    def slow() -> str:
        started.set()
        until(lambda: runtime._inner._worker._claiming.done())
        return "Finished"

    runtime, model = start(Call("slow"), last_result, tools=[slow])
    runtime.session("s1").prompt("Go", id="p1")
    assert started.wait(HANG)

    runtime.close()

    assert child_of(runtime).returncode == 0
    assert list(Path("agents.db-workers").iterdir()) == []
    with pytest.raises(errors.ClosedError):
        runtime.requests()
    with Runtime("agents.db", model=model.name, base_url=model.url, tools=[slow]) as again:
        assert again.session("s1").run("Go", id="p1").text == "Finished"


def test_closing_lets_the_model_finish_its_response(start, stack):
    asked = threading.Event()

    def is_shutting_down():
        try:
            observer.session().open()
        except (errors.ServerError, errors.UnreachableError):
            return True
        return False

    def reply(request):
        asked.set()
        until(is_shutting_down)
        return "Finished"

    runtime, model = start(reply, grace=HANG)
    server = runtime._inner._endpoint
    observer = stack.enter_context(Runtime.connect(server.url(), server.token, retry_for=0))
    runtime.session("s1").prompt("Go", id="p1")
    assert asked.wait(HANG)

    runtime.close()

    with Runtime("agents.db", model=model.name, base_url=model.url) as again:
        assert again.session("s1").run("Go", id="p1").text == "Finished"
    assert len(model.requests) == 1


def test_a_repeatable_call_that_was_cut_off_runs_again_with_the_same_key():
    keys = []

    @tool(repeatable=True)
    def fetch(context: Context) -> str:
        keys.append(context.idempotency_key)
        if len(keys) == 1:
            context.wait_cancelled(HANG)
        return "Fetched"

    with ScriptedModel(Call("fetch"), last_result) as model:
        options = {"model": model.name, "base_url": model.url, "tools": [fetch], "lease": 3600}
        with Runtime("agents.db", grace=0, **options) as runtime:
            runtime.session("s1").prompt("Go", id="p1")
            until(lambda: keys)
        with Runtime("agents.db", **options) as runtime:
            assert runtime.session("s1").run("Go", id="p1").text == "Fetched"

    assert keys == [keys[0]] * 2
