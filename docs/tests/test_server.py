"""The examples that start a server or call one."""

import json
import re
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import jwt
import standardwebhooks

from manual import examples, fill, find
from model import ANSWER
from reader import MODEL
from real_server import ROOT

# Other pages use the shell function that this block begins with.
API = find("http.md", "api() {").text.splitlines()[0] + "\n"
NEEDS_APPROVAL = ("bash", {"command": "touch ran"})


def shown(example):
    """The JSON response that an example shows in its comments."""
    return json.loads("".join(re.findall(r"(?m)^# (.*)", example)))


@examples("http.md", serve="abide serve", session="api() {")
def test_a_first_session(reader, serve, session):
    assert reader.localize(serve.split("# prints: ")[1]) == reader.serve(serve).output
    # Only the last command prints this, so those before it have succeeded.
    reader.start(session).wait_for('"caught-up"')
    outcome = json.loads(reader.run(f"{API}api sessions/s1/prompts/p1"))["outcome"]
    assert outcome["text"] == ANSWER


@examples("http.md", generate="openapi-python-client")
def test_generating_clients(reader, generate):
    reader.serve()
    # So npx finds the version that `npm ci` installed, and asks no registry.
    reader.path("node_modules").symlink_to(ROOT / "node_modules")
    reader.env |= {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
    reader.run(generate)
    assert list(reader.project.glob("*/*/api/default/send_prompt.py"))
    assert "MessageUser" in reader.path("abide.d.ts").read_text()


@examples("workers.md", define="inputSchema", work="calls/claim")
def test_a_worker(reader, define, work):
    reader.serve()
    reader.model.say(("refund", {"order": 7}))
    reader.run(API + define)
    reader.run(API + work)
    [call] = json.loads(reader.path("claim.json").read_text())["items"]
    assert call | {"id": "5f0c…", "token": "9be1…"} == shown(work)["items"][0]
    reader.start(f"{API}api sessions/ticket-42/events").wait_for(ANSWER)
    assert "Refunded order 7" in reader.model.last_request()


@examples("workers.md", private="--private")
def test_a_private_server(reader, private):
    url = reader.serve(private).output.removeprefix("listening on ").strip()
    reader.run(f"curl {url}/readyz")
    reader.run("flock --nonblock agents.db-workers/NAME.lock true", status=1)


@examples("tenants.md", issue="abide token", usage="abide usage")
def test_a_scoped_token_and_its_usage(reader, issue, usage):
    # The second example needs the first one's variables, and something to have been spent.
    spend = f"abide run --tenant acme --model {MODEL} --session ticket-42 Hello"
    output = reader.run(f"{issue}\n{spend}\n{usage}")
    [total] = json.loads(output.splitlines()[-1])["items"]
    assert total.keys() == shown(usage)["items"][0].keys()
    assert total["input"] > 0


@examples("tenants.md", encode="jwt.encode")
def test_a_token_from_a_jwt_library(reader, encode):
    key = reader.env["ABIDE_SIGNING_KEY"] = "k" * 64
    reader.serve()
    token = eval(encode, {"jwt": jwt, "time": time, "key": key})
    reader.run(
        f"curl -H 'Authorization: Bearer {token}' http://127.0.0.1:7433/v1/sessions"
        """ -d '{"id": "s1"}'"""
    )
    assert [session["id"] for session in reader.json("abide sessions --tenant acme")] == ["s1"]


@examples("browsers.md", serve="--cors", client="HttpAgent")
def test_a_web_page_chats_and_approves(reader, serve, client):
    # A tenant has no tool that asks for approval until it is given one.
    reader.configure('tenants.tools = ["bash"]')
    shell = reader.serve(serve)
    [token] = [line for line in shell.finish().splitlines() if "listening" not in line]
    headers = reader.run("curl -i -H 'Origin: http://localhost:3000' http://127.0.0.1:7433/healthz")
    assert "access-control-allow-origin: http://localhost:3000" in headers

    reader.model.say(NEEDS_APPROVAL)
    reader.path("node_modules").symlink_to(ROOT / "node_modules")
    reader.write("page.mjs", f'const token = "{token}";\n{reader.localize(client)}')
    assert reader.run("node page.mjs") == f"{ANSWER}\n"
    assert reader.path("ran").exists()


@examples("feed.md", follow="/v1/feed")
def test_following_the_feed(reader, follow):
    reader.serve()
    feed = reader.start(follow)
    reader.model.say(NEEDS_APPROVAL)
    reader.prompt("ticket-42", "Go", status=4)
    notice = json.loads(feed.wait_for("request.opened").removeprefix("data: "))
    frame = find("feed.md", "data: {").text
    assert notice.keys() == json.loads(frame.split("data: ")[1]).keys()


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.send_response(204)
        self.end_headers()
        self.server.delivery = {"body": body, "headers": dict(self.headers)}


@examples("feed.md", toml="[webhooks.slack]", verify="standardwebhooks")
def test_a_webhook_is_delivered_and_verified(reader, toml, verify):
    secret = reader.env["SLACK_HOOK_SECRET"] = reader.run(re.search("# (echo .*)", toml)[1]).strip()
    with HTTPServer(("127.0.0.1", 0), Hook) as hook:
        reader.configure(fill(toml, "https://example.com", f"http://127.0.0.1:{hook.server_port}"))
        reader.serve()
        reader.model.say(NEEDS_APPROVAL)
        reader.prompt("ticket-42", "Go", status=4)
        hook.timeout = 120
        hook.handle_request()
    names = {"standardwebhooks": standardwebhooks, "secret": secret, **hook.delivery}
    exec(verify, names)  # noqa: S102
    assert (names["notice"]["type"], names["notice"]["session"]) == ("request.opened", "ticket-42")
