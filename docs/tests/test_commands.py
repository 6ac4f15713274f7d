"""The shell examples that run sessions from the command line."""

import json
import subprocess
import time

from manual import examples, fill
from model import ANSWER
from reader import MODEL


def say_hello_and_quit(reader, example):
    """A chat needs a terminal, which `script` provides."""
    reader.write("~/example.sh", f"stty cols 100 rows 24\n{reader.localize(example)}")
    shell = reader.start("exec script -qec 'bash -e ~/example.sh' /dev/null", subprocess.PIPE)
    shell.wait_for("/help")
    shell.send("Hello\r")
    shell.wait_for(ANSWER)
    shell.send("/quit\r")
    return shell.finish()


@examples("README.md", chat="abide chat")
def test_the_chat_answers(reader, chat):
    say_hello_and_quit(reader, chat)
    assert "Hello" in reader.model.last_request()


@examples("cli.md", first="abide demo")
def test_the_first_commands(reader, first):
    assert "the ledger has 1 charge" in say_hello_and_quit(reader, first)
    assert [request["model"] for request in reader.model.requests] == ["claude-sonnet-5", "qwen3"]


@examples("cli.md", piped="git diff")
def test_prompts_from_standard_input(reader, piped):
    reader.prompt("s1", "Hello")
    reader.run("git init && echo before > notes && git add notes && echo after > notes")
    report = json.loads(reader.run(piped).splitlines()[0])
    assert (report["id"], report["text"]) == ("mail-913", ANSWER)
    assert "Summarize README.md" in reader.model.last_request()
    assert "+after" in reader.model.last_request()


@examples("cli.md", approve="abide approve")
def test_approving_later(reader, approve):
    reader.model.say(("bash", {"command": "touch ran"}))
    reader.prompt("s1", "Go", status=4)
    [request] = reader.json("abide requests")
    output = reader.run(fill(approve, " ID ", f" {request['id']} "))
    assert request["id"] in output
    assert ANSWER in output
    assert reader.path("ran").exists()


@examples("models.md", show="abide next-request")
def test_the_next_request(reader, show):
    reader.prompt("s1", "Hello")
    assert "And then?" in str(json.loads(reader.run(show))["messages"][-1])
    assert len(reader.model.requests) == 1


@examples("sandbox.md", run="abide run")
def test_the_sandbox_runs_commands_and_edits_unasked(reader, run):
    reader.configure(f'model = "{MODEL}"')
    reader.model.say(("write", {"path": "notes", "content": "fixed\n"}))
    reader.model.say(("bash", {"command": "touch ran"}))
    assert "+fixed" in reader.run(run)
    assert reader.path("ran").exists()


@examples("waits.md", later="--in 2h")
def test_prompts_for_later(reader, later):
    reader.prompt("s1", "Hello")
    reader.run(later)
    soon, _ = reader.json("abide show s1")["inbox"]
    assert round((soon["prompt"]["at"] / 1000 - time.time()) / 3600) == 2
    assert len(reader.model.requests) == 1


@examples("waits.md", schedule="abide schedule")
def test_a_schedule_is_set_listed_and_removed(reader, schedule):
    reader.prompt("s1", "Hello")
    assert "0 9 * * MON-FRI" in reader.run(schedule)
    assert reader.json("abide schedule list s1") == []


@examples("waits.md", delegate="--tool task")
def test_sub_agents(reader, delegate):
    reader.prompt("s1", "Hello")
    reader.model.say(("task", {"prompt": "Review one crate"}))
    output = reader.run(delegate)
    [child] = reader.json("abide show s1")["descendants"]
    assert child["id"] in output
