"""A support service for two tenants. README.md has the commands that run it."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

from abide_sdk import Context, Runtime, Subagent, errors, tool
from abide_sdk.testing import Call, ScriptedModel

URL = "http://127.0.0.1:7440"


@tool(needs_approval=True, approval_timeout=5, repeatable=True)
def refund(order: int, context: Context) -> str:
    """Refund an order."""
    # After a crash the call runs again with the same key, and the bank pays each key once.
    with closing(sqlite3.connect("bank.db")) as bank, bank:
        bank.execute("create table if not exists refunds (key primary key, tenant, order_id)")
        payment = (context.idempotency_key, context.tenant, order)
        bank.execute("insert or ignore into refunds values (?, ?, ?)", payment)
    return f"Refunded order {order}"


terms = Subagent("terms", "Ask whether the terms cover a complaint.", system="You know the terms.")


class Desk(BaseHTTPRequestHandler):
    """Receives the webhook. It approves acme's refunds, and leaves the others to expire."""

    def do_POST(self) -> None:
        body = self.rfile.read(min(int(self.headers.get("Content-Length", 0)), 65536))
        try:
            notice = Webhook(os.environ["HOOK_SECRET"]).verify(body, dict(self.headers))
        except WebhookVerificationError:
            self.send_error(401)
            return
        if notice["type"] == "request.opened" and notice["tenant"] == "acme":
            try:
                with Runtime.connect(URL, lambda: scoped_token("acme", "answer")) as acme:
                    acme.approve(notice["request"], by="desk")
            except errors.ConflictError as error:
                print(f"desk: too late to approve: {error}", flush=True)
        # A sub-agent sends prompt.ended too, while the ticket is still open.
        if notice["type"] == "prompt.ended" and notice["session"] == notice["root"]:
            print(f"desk: {notice['tenant']}'s {notice['session']} has ended", flush=True)
        self.send_response(204)
        self.end_headers()

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Keeps successful deliveries out of the output."""


def scoped_token(tenant: str, scope: str) -> str:
    command = ["abide", "token", f"--tenant={tenant}", f"--scope={scope}", "--expires-in=5m"]
    return subprocess.check_output(command, text=True)


def work() -> None:
    """Runs the webhook's receiver, a stand-in for the model, and the worker."""
    with (
        ThreadingHTTPServer(("127.0.0.1", 7441), Desk) as desk,
        ScriptedModel(
            lambda request: Call("terms", prompt="A broken teapot") if request.tools else "Covered",
            Call("refund", order=7),
            lambda request: request.results[-1],
            port=7442,
        ),
        # A scoped `work` token serves one tenant only. A worker for all needs the server's own.
        Runtime.connect(URL, os.environ["ABIDE_TOKEN"], tools=[refund]),
    ):
        desk.serve_forever()


def ticket(tenant: str) -> None:
    """Sends one tenant's complaint. It defines the session, and leaves the calls to the worker."""
    with Runtime.connect(
        URL,
        lambda: scoped_token(tenant, "read,prompt,manage"),
        tools=[refund],
        subagents=[terms],
        concurrency=0,
    ) as runtime:
        outcome = runtime.session("ticket-42").run("My teapot arrived broken", id="mail-913")
        print(f"{tenant}: {outcome.text}")


match sys.argv[1:]:
    case ["work"]:
        work()
    case ["ticket", tenant]:
        ticket(tenant)
    case _:
        sys.exit("usage: service.py work | service.py ticket TENANT")
