"""The feed and webhooks, on three nodes that are being killed."""

import base64
import contextlib
import json
import os
import random
import socket
import threading
import uuid
from collections import Counter
from collections.abc import Callable
from email.message import Message
from typing import Any

import httpx
import psycopg
from standardwebhooks import Webhook

from real_server import Abide, Beat, Model
from support import Receiver, client, until

SECRET = "whsec_" + base64.b64encode(b"s" * 32).decode()
KILLS = int(os.environ.get("KILLS", "12"))
SESSIONS_A_KILL = 5


class AsksOnce(Model):
    def reply_to(self, request: Any) -> tuple[Beat, ...]:
        has_asked = any(message["role"] == "tool" for message in request["messages"])
        return ("Done",) if has_asked else (("bash", {"command": "true"}),)


class Endpoint:
    """Fails each notice's first delivery, in one of several ways, and then fails at random."""

    def __init__(self) -> None:
        self.tries: Counter[str] = Counter()
        self.taken: dict[str, Any] = {}
        self.paths: set[str] = set()
        self.random = random.Random(2)

    def __call__(self, path: str, headers: Message, body: bytes) -> int:
        notice = Webhook(SECRET).verify(body, dict(headers.items()))
        assert headers["webhook-id"] == notice["id"]
        self.paths.add(path)
        self.tries[notice["id"]] += 1
        tries = self.tries[notice["id"]]
        if tries == 1 or (tries < 4 and self.random.random() < 0.3):
            return self.random.choice([307, 400, 500])
        self.taken[notice["id"]] = notice
        return 204


def follow(nodes: list[Abide], notices: list[Any], done: threading.Event) -> None:
    """Hangs up after every few notices, and goes on at any node."""
    choose = random.Random(3)
    while not done.is_set():
        cursor = {"Last-Event-ID": notices[-1]["id"]} if notices else {}
        with (
            contextlib.suppress(httpx.TransportError),
            client(choose.choice(nodes)) as http,
            http.stream("GET", "/v1/feed", headers=cursor, timeout=0.5) as response,
        ):
            lines = (line for line in response.iter_lines() if line.startswith("data: "))
            for _, line in zip(range(choose.randint(1, 7)), lines, strict=False):
                notices.append(json.loads(line.removeprefix("data: ")))


def test_no_notice_is_lost_while_nodes_are_killed(start: Callable[..., Abide]) -> None:
    url, schema = os.environ["ABIDE_TEST_POSTGRES"], f"feed_{uuid.uuid4().hex}"
    endpoint, model = Endpoint(), AsksOnce()
    silent = socket.create_server(("127.0.0.1", 0))
    config = f"""
        webhooks.flaky = {{ url = "{Receiver(endpoint).url}/hook", secret_env = "HOOK" }}
        webhooks.dead = {{ url = "http://127.0.0.1:{silent.getsockname()[1]}", secret_env = "HOOK" }}
    """
    options = ("--db", f"{url}&schema={schema}", "--lease", "2s")
    nodes = [start(*options, config=config, model=model, HOOK=SECRET) for _ in range(3)]
    notices: list[Any] = []
    done, choose, answered = threading.Event(), random.Random(1), set()
    threading.Thread(target=follow, args=(nodes, notices, done), daemon=True).start()

    def deny_what_is_asked() -> None:
        for request in {
            it["request"] for it in notices if it["type"] == "request.opened"
        } - answered:
            choose.choice(nodes).call("POST", f"requests/{request}", {"type": "deny"})
            answered.add(request)

    def have_all_ended() -> bool:
        deny_what_is_asked()
        return sum(it["type"] == "prompt.ended" for it in notices) >= KILLS * SESSIONS_A_KILL

    with psycopg.connect(url) as held_open, psycopg.connect(url, autocommit=True) as reader:
        held_open.execute("SELECT pg_current_xact_id()")
        for kill in range(KILLS):
            node = choose.choice(nodes)
            for number in range(SESSIONS_A_KILL):
                node.prompt(f"s{kill}-{number}", "Go", id="p")
            deny_what_is_asked()
            node.kill()
            node.start()
        until(have_all_ended)
        stored = reader.execute(f"SELECT id FROM {schema}.notice ORDER BY id").fetchall()
        until(lambda: len(endpoint.taken) == len(stored))
        asked = f"SELECT id FROM {schema}.session_request"
        requests = sorted(row[0] for row in reader.execute(asked))
    done.set()

    assert [int(notice["id"]) for notice in notices] == [row[0] for row in stored]
    for kind in ["request.opened", "request.closed"]:
        assert sorted(it["request"] for it in notices if it["type"] == kind) == requests
    ended = Counter(it["session"] for it in notices if it["type"] == "prompt.ended")
    assert list(ended.values()) == [1] * (KILLS * SESSIONS_A_KILL)
    assert endpoint.taken == {notice["id"]: notice for notice in notices}
    assert endpoint.paths == {"/hook"}
    print(f"{KILLS} kills, {len(notices)} notices, {endpoint.tries.total()} deliveries")
