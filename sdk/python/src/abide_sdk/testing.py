"""A scripted model, for tests that need no key and no network.

with ScriptedModel(Call("refund", order=7), "Done.") as model:
    with Runtime(path, model=model.name, base_url=model.url, tools=[refund]) as runtime:
        assert runtime.session().run("Refund order 7").text == "Done."
    assert model.requests[-1].results == ["Refunded order 7"]
"""

import json
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from typing_extensions import Self

__all__ = ["Call", "Failure", "ModelRequest", "Reply", "ScriptedModel"]

_KEPT_REQUESTS = 10_000


class Call:
    """A reply that calls a tool."""

    def __init__(self, tool: str, /, **arguments: object) -> None:
        self.tool = tool
        self.arguments = arguments


@dataclass(frozen=True)
class Failure:
    """A reply that is an HTTP error. Abide retries those that are transient, such as 503."""

    status: int
    message: str = "scripted failure"


Reply = str | Call | Failure | Sequence[str | Call] | Iterator[str | Call]
"""Text, a call, an error, or pieces of text and calls. An iterator's pieces are streamed."""


@dataclass(frozen=True)
class ModelRequest:
    """A request that the model got."""

    body: dict[str, Any]
    """All of it, in the Chat Completions format."""

    @property
    def step(self) -> int:
        """How many replies the conversation already has."""
        return len(self._texts("assistant"))

    @property
    def system(self) -> str:
        """The system text."""
        return "\n".join(self._texts("system"))

    @property
    def prompts(self) -> list[str]:
        """The user's messages, oldest first."""
        return self._texts("user")

    @property
    def results(self) -> list[str]:
        """The results of the calls so far, oldest first."""
        return self._texts("tool")

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer."""
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]

    def _texts(self, role: str) -> list[str]:
        contents = (it.get("content") or "" for it in self.body["messages"] if it["role"] == role)
        return [
            it if isinstance(it, str) else "".join(part.get("text", "") for part in it)
            for it in contents
        ]


class ScriptedModel:
    """A Chat Completions server on loopback. It runs until it is closed.

    A request gets the reply whose position is its `step`. So each session follows the script from
    the start, and a program that is run again goes on where its conversation stands.

    Args:
        script: Each is a reply, or a function from the request to one. A function in the last
            place also answers all later steps. Its exceptions are raised again by `close`.
        port: Default: any that is free. Fix it for `abide serve`, whose sessions remember the URL.
    """

    name = "openai-chat/scripted"
    """The runtime's `model`."""

    def __init__(self, *script: Reply | Callable[[ModelRequest], Reply], port: int = 0) -> None:
        self._script = script
        self._requests: deque[ModelRequest] = deque(maxlen=_KEPT_REQUESTS)
        self._error: Exception | None = None
        self._server = _Server(self, port)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        """The runtime's `base_url`."""
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    @property
    def requests(self) -> list[ModelRequest]:
        """The latest 10,000 requests, oldest first."""
        return list(self._requests.copy())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops the server, and raises the first error of the script, if it had one."""
        self._server.shutdown()
        self._server.server_close()
        error, self._error = self._error, None
        if error is not None:
            raise error

    def _reply(self, request: ModelRequest) -> Reply:
        self._requests.append(request)
        script = self._script
        if request.step >= len(script) and not (script and callable(script[-1])):
            return Failure(400, f"the script has no reply for step {request.step}")
        reply = script[min(request.step, len(script) - 1)]
        try:
            return reply(request) if callable(reply) else reply
        except Exception as error:
            return self._fail(error)

    def _fail(self, error: Exception) -> Failure:
        self._error = self._error or error
        return Failure(400, f"the script raised {error!r}")


class _Server(ThreadingHTTPServer):
    request_queue_size = socket.SOMAXCONN

    def __init__(self, model: ScriptedModel, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.model = model


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # Abide hangs up when a session is interrupted, and tests kill it.
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self) -> None:
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        if len(body) < length:
            return
        request = ModelRequest(json.loads(body))
        reply = self.server.model._reply(request)
        if isinstance(reply, Failure):
            self._begin(reply.status, "application/json")
            self.wfile.write(json.dumps({"error": {"message": reply.message}}).encode())
            return
        self._begin(200, "text/event-stream")
        try:
            self._stream(request, [reply] if isinstance(reply, str | Call) else reply)
        except ConnectionError:
            raise
        except Exception as error:
            failure = self.server.model._fail(error)
            self._send({"error": {"code": failure.status, "message": failure.message}})

    def log_message(self, format: str, *args: Any) -> None:
        """Keeps requests out of the tests' output."""

    def _begin(self, status: int, content_type: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()

    def _stream(self, request: ModelRequest, pieces: Iterable[str | Call]) -> None:
        calls = 0
        for piece in pieces:
            if isinstance(piece, str):
                self._send_delta({"content": piece})
                continue
            function = {"name": piece.tool, "arguments": json.dumps(piece.arguments)}
            call = {"index": calls, "id": f"call_{request.step}_{calls}", "type": "function"}
            self._send_delta({"tool_calls": [{**call, "function": function}]})
            calls += 1
        self._send_delta({}, "tool_calls" if calls else "stop")
        self.wfile.write(b"data: [DONE]\n\n")

    def _send_delta(self, delta: dict[str, Any], finish: str | None = None) -> None:
        self._send({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    def _send(self, frame: dict[str, Any]) -> None:
        self.wfile.write(f"data: {json.dumps(frame)}\n\n".encode())
