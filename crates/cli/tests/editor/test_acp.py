import asyncio
import contextlib
import sys
import threading

import acp
import pytest
from acp.schema import EnvVariable, McpServerStdio

from editor import open_editor

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
MCP_SERVER = """
import json, os, sys
for request in map(json.loads, sys.stdin):
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "notes", "version": "1"}},
        "tools/list": {"tools": [{"name": "find", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": os.environ["NOTE"]}]},
    }
    if "id" in request:
        result = results.get(request["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


async def begin(editor, project, servers=()):
    return (await editor.agent.new_session(cwd=str(project), mcp_servers=list(servers))).session_id


async def load(editor, project, session):
    return await editor.agent.load_session(cwd=str(project), session_id=session, mcp_servers=[])


def last_result(model):
    return [it for it in model.requests[-1]["messages"] if it["role"] == "tool"][-1]["content"]


async def test_a_prompt_with_files_streams_text_a_plan_and_usage(home, project, model):
    heard = threading.Event()
    model.say(("todo", {"todos": [{"text": "Look", "status": "in_progress"}]}))
    model.say("It is ", heard.wait, "a pixel.")
    source = {"uri": (project / "a.py").as_uri(), "text": "x = 1"}
    file = {"type": "resource", "resource": source}
    pixel = {"type": "image", "data": PIXEL, "mimeType": "image/png"}
    async with open_editor(home, model, "--context-window", "100000") as editor:
        session = await begin(editor, project)
        turn = editor.prompt(session, "What is it?", file, pixel)
        await editor.hears("It is ")
        heard.set()

        assert (await turn).stop_reason == "end_turn"
        assert editor.said() == "It is a pixel."
        assert [entry["content"] for entry in editor.of("plan")[0]["entries"]] == ["Look"]
        assert editor.of("usage_update")[-1]["size"] == 100000
    text, image = model.requests[0]["messages"][-1]["content"]
    assert f'<file name="{project}/a.py">\nx = 1' in text["text"]
    assert image["image_url"]["url"].startswith("data:image/png")


async def test_an_edit_is_shown_as_a_diff_and_runs_only_if_it_is_allowed(home, project, model):
    (project / "a.txt").write_text("old")
    for content in ["denied", "allowed"]:
        model.say(("write", {"path": "a.txt", "content": content}))
    model.say("Done")
    async with open_editor(home, model) as editor:
        turn = editor.prompt(await begin(editor, project), "Write")
        await editor.choose("deny")
        diff = (await editor.choose("allow")).content[0]

        assert (await turn).stop_reason == "end_turn"
        assert (diff.path, diff.old_text, diff.new_text) == (f"{project}/a.txt", "old", "allowed")
        ends = {it["toolCallId"]: it["status"] for it in editor.of("tool_call_update")}
        assert list(ends.values()) == ["failed", "completed"]
    assert (project / "a.txt").read_text() == "allowed"


async def test_cancelling_ends_a_command_and_the_session_goes_on(home, project, model):
    model.say(("bash", {"command": "echo begun $((1+1)); sleep 600"}))
    model.say("Here")
    async with open_editor(home, model, "--allow", "bash") as editor:
        session = await begin(editor, project)
        turn = editor.prompt(session, "Wait")
        await editor.hears("begun 2")
        await editor.agent.cancel(session_id=session)

        assert (await turn).stop_reason == "cancelled"
        assert editor.of("tool_call_update")[-1]["status"] == "failed"
        assert (await editor.prompt(session, "Still there?")).stop_reason == "end_turn"
        assert editor.said() == "Here"


async def test_cancelling_withdraws_an_approval(home, project, model):
    model.say(("bash", {"command": "touch ran"}))
    async with open_editor(home, model) as editor:
        session = await begin(editor, project)
        turn = editor.prompt(session, "Go")
        _, choice = await editor.asked.get()
        await editor.agent.cancel(session_id=session)

        assert (await turn).stop_reason == "cancelled"
        with contextlib.suppress(asyncio.InvalidStateError):
            choice.set_result("allow")
        model.say("Here")
        assert (await editor.prompt(session, "Still there?")).stop_reason == "end_turn"
    assert not (project / "ran").exists()


@pytest.mark.parametrize("is_killed", [False, True])
async def test_an_open_approval_is_asked_again_on_load(home, project, model, is_killed):
    model.say("I will log it. ", ("bash", {"command": "echo once >> log"}))
    model.say("Logged.")
    async with open_editor(home, model) as editor:
        session = await begin(editor, project)
        turn = editor.prompt(session, "Log it")
        first, _ = await editor.asked.get()
        turn.cancel()
        editor.process.kill() if is_killed else editor.process.stdin.close()
        assert await editor.process.wait() == (-9 if is_killed else 0)

    async with open_editor(home, model) as editor:
        listed = (await editor.agent.list_sessions(cwd=str(project))).sessions
        assert [(it.session_id, it.title) for it in listed] == [(session, "Log it")]
        await load(editor, project, session)
        assert (await editor.choose("allow")).tool_call_id == first.tool_call_id
        await editor.hears("Logged.")
        assert editor.said("user_message_chunk") == "Log it"
        assert editor.said() == "I will log it. Logged."
    assert (project / "log").read_text() == "once\n"


async def test_a_command_that_a_kill_cut_off_does_not_run_again(home, project, model):
    model.say(("bash", {"command": "echo once >> log; echo begun $((1+1)); sleep 600"}))
    model.say("I am back.")
    async with open_editor(home, model, "--allow", "bash") as editor:
        session = await begin(editor, project)
        turn = editor.prompt(session, "Log it")
        await editor.hears("begun 2")
        turn.cancel()
        editor.process.kill()

    async with open_editor(home, model) as editor:
        await editor.agent.resume_session(session_id=session, cwd=str(project), mcp_servers=[])
        await editor.hears("I am back.")
        assert editor.said("user_message_chunk") == ""
    assert "unknown" in last_result(model)
    assert (project / "log").read_text() == "once\n"


async def test_the_chosen_model_and_agent_are_used_and_kept(home, project, model):
    config = '[models."openai-chat/big"]\n[agents.critic]\nsystem = "You find fault."\n'
    (home / ".config/abide/config.toml").write_text(config)
    model.say("No")
    async with open_editor(home, model) as editor:
        session = await begin(editor, project)
        await editor.agent.set_config_option("model", session, "openai-chat/big")
        await editor.agent.set_session_mode(session_id=session, mode_id="critic")
        with pytest.raises(acp.RequestError, match="nobody"):
            await editor.agent.set_config_option("agent", session, "nobody")
        await editor.prompt(session, "Good?")
    assert model.requests[0]["model"] == "big"
    assert model.requests[0]["messages"][0]["content"].startswith("You find fault.")

    async with open_editor(home, model) as editor:
        options = (await load(editor, project, session)).config_options
        assert [it.current_value for it in options] == ["openai-chat/big", "critic"]


async def test_the_editors_mcp_server_gives_a_tool(home, project, model):
    env = [EnvVariable(name="NOTE", value="Buy milk")]
    server = McpServerStdio(
        name="My notes", command=sys.executable, args=["-c", MCP_SERVER], env=env
    )
    model.say(("My-notes__find", {}))
    model.say("Done")
    async with open_editor(home, model) as editor:
        turn = editor.prompt(await begin(editor, project, [server]), "Find it")
        await editor.choose("allow")
        await turn
    assert last_result(model) == "Buy milk"


async def test_a_question_ends_the_turn_and_the_next_prompt_answers_it(home, project, model):
    model.say(("question", {"question": "Which one?", "options": ["red", "blue"]}))
    model.say("Painted")
    async with open_editor(home, model) as editor:
        session = await begin(editor, project)
        assert (await editor.prompt(session, "Paint")).stop_reason == "end_turn"
        assert "Which one?" in editor.said()
        await editor.prompt(session, "2")
    assert "blue" in last_result(model)


async def test_a_failed_turn_and_an_unknown_session_are_errors(home, project, model):
    model.fail(401)
    async with open_editor(home, model) as editor:
        with pytest.raises(acp.RequestError, match="Unauthorized"):
            await editor.prompt(await begin(editor, project), "Hello")
        with pytest.raises(acp.RequestError, match="nowhere"):
            await load(editor, project, "nowhere")


async def test_pytest_runs_unasked_in_the_sandbox_and_leaving_it_asks(home, project, model):
    (project / "test_it.py").write_text("def test_it(tmp_path):\n    (tmp_path / 'a').touch()\n")
    model.say(("bash", {"command": "pytest -q"}))
    model.say(("bash", {"command": "touch ../outside", "outside_sandbox": True}))
    model.say("Done")
    async with open_editor(home, model, "--sandbox") as editor:
        turn = editor.prompt(await begin(editor, project), "Test it")
        call, choice = await editor.asked.get()
        assert "1 passed" in last_result(model)
        assert "outside the sandbox" in call.content[0].content.text
        assert not (project.parent / "outside").exists()
        choice.set_result("allow")
        await turn
    assert (project.parent / "outside").exists()
