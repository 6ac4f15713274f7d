"""The examples of files that the program reads, or that start it."""

import configparser
import json
import re
import shlex
import subprocess

from manual import BLOCKS, each, examples, fill
from model import ANSWER
from reader import MODEL


@each([it for it in BLOCKS if it.language == "toml" and "dependencies]" not in it.text])
def test_a_configuration_loads(reader, block):
    # Storing a prompt starts nothing. Even so, no example may name a real server or folder here.
    toml = re.sub(r"https?://[^/\"]+", f"http://{reader.model.address}", block.text)
    path = reader.configure(toml.replace('"/srv/', f'"{reader.home}/'))
    reader.env["AZURE_OPENAI_API_KEY"] = "scripted"
    reader.prompt("s1", "Hello", f"--no-resume --config {path}")
    # This shows that the file was read.
    reader.configure(f"misspelt = true\n{toml}")
    reader.prompt("s2", "Hello", f"--no-resume --config {path}", status=2)


@examples("configuration.md", toml="[agents.reviewer]", run="--agent reviewer")
def test_the_configured_agent(reader, toml, run):
    reader.configure(toml)
    assert reader.run(run) == f"{ANSWER}\n"
    [request] = reader.model.requests
    assert (request["model"], request["temperature"]) == ("qwen3", 0.2)
    assert {tool["function"]["name"] for tool in request["tools"]} == {"read", "grep", "glob"}


@examples("tools.md", skill="name: release")
def test_the_model_is_told_of_a_skill(reader, skill):
    reader.write(".agents/skills/release/SKILL.md", skill)
    reader.prompt("s1", "Hello")
    assert re.search(r"description: (.+)", skill)[1] in reader.model.last_request()


@examples("editors.md", settings="agent_servers")
def test_the_editors_command_answers_a_prompt(reader, settings):
    agent = json.loads(settings)["agent_servers"]["Abide"]
    shell = reader.start(shlex.join([agent["command"], *agent["args"]]), stdin=subprocess.PIPE)

    def call(method, **params):
        request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
        shell.send(f"{json.dumps(request)}\n")
        return json.loads(shell.wait_for(f'"id":"{method}"'))["result"]

    call("initialize", protocolVersion=1)
    session = call("session/new", cwd=str(reader.project), mcpServers=[])["sessionId"]
    call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "Hello"}])
    shell.process.stdin.close()
    assert ANSWER in shell.finish()


@examples("operations.md", unit="[Service]")
def test_the_services_command_starts_a_server(reader, unit):
    parser = configparser.ConfigParser()
    parser.read_string(unit)
    command = fill(parser["Service"]["ExecStart"], "/usr/local/bin/", "")
    config = reader.write("~/config.toml", f'model = "{MODEL}"')
    reader.serve(fill(command, "/etc/abide/config.toml", str(config)))
    reader.run("curl http://127.0.0.1:7433/readyz")
