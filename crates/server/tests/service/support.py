"""Tokens, clients and receivers that the tests share."""

import threading
import time
from collections.abc import Callable
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import httpx
import jwt

from real_server import TOKEN, Abide

SIGNING_KEY = "k" * 64
ALL_SCOPES = "read prompt answer work manage"


def token(key: str | None = SIGNING_KEY, algorithm: str = "HS256", **claims: Any) -> str:
    return jwt.encode({"exp": time.time() + 3600, "scope": ALL_SCOPES} | claims, key, algorithm)


def client(abide: Abide, bearer: str = TOKEN) -> httpx.Client:
    headers = {"Authorization": f"Bearer {bearer}"}
    url = f"http://{abide.address}"
    return httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False)


def until(condition: Callable[[], object], seconds: float = 120) -> None:
    """The limit is only so that a test which hangs fails."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


class Receiver(ThreadingHTTPServer):
    """Answers each POST with the status that `handle` gives."""

    request_queue_size = 128

    def __init__(self, handle: Callable[[str, Message, bytes], int]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.handle = handle
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    server: Receiver

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        self.send_response(self.server.handle(self.path, self.headers, body))
        self.send_header("location", "/elsewhere")
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass
