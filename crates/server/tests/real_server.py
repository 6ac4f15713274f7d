"""The real binary, and a scripted model for it."""

import json
import os
import queue
import subprocess
import threading
import urllib.request
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[3]
BINARY = Path(os.environ.get("ABIDE_BINARY", ROOT / "target/debug/abide"))
TOKEN = "open-sesame"

# Text to stream, a tool with its arguments, or something to wait for.
Beat = str | tuple[str, dict[str, Any]] | Callable[[], object]


class Model(ThreadingHTTPServer):
    """A Chat Completions server that gives the queued replies in turn."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Responder)
        self.replies: queue.Queue[tuple[Beat, ...] | int] = queue.Queue()
        self.requests: list[Any] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def say(self, *beats: Beat) -> None:
        self.replies.put(beats)

    def fail(self, status: int) -> None:
        self.replies.put(status)

    def reply_to(self, request: Any) -> tuple[Beat, ...] | int:
        self.requests.append(request)
        return self.replies.get()


class Responder(BaseHTTPRequestHandler):
    server: Model

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["content-length"]))
        reply = self.server.reply_to(json.loads(request))
        if isinstance(reply, int):
            self.send_response(reply)
            self.end_headers()
            self.wfile.write(json.dumps({"error": {"message": self.responses[reply][0]}}).encode())
            return
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        finish = "stop"
        for index, beat in enumerate(reply):
            if isinstance(beat, str):
                self.chunk({"content": beat})
            elif isinstance(beat, tuple):
                function = {"name": beat[0], "arguments": json.dumps(beat[1])}
                call = {"index": index, "id": f"call_{len(request)}_{index}", "function": function}
                self.chunk({"tool_calls": [call]})
                finish = "tool_calls"
            else:
                beat()
        usage = {"prompt_tokens": len(request) // 4, "completion_tokens": len(str(reply)) // 4}
        self.chunk({}, finish, usage)
        self.wfile.write(b"data: [DONE]\n\n")

    def chunk(self, delta: object, finish: str | None = None, usage: object = None) -> None:
        data = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], "usage": usage}
        self.wfile.write(f"data: {json.dumps(data)}\n\n".encode())

    def log_message(self, *_: object) -> None:
        pass


class Abide:
    """`abide serve` in a home of its own. It keeps its port across restarts."""

    def __init__(
        self, home: Path, *options: str, model: Model | None = None, **variables: str
    ) -> None:
        self.home, self.options, self.model = home, options, model or Model()
        self.env = {"HOME": str(home), "PATH": os.environ["PATH"], "ABIDE_TOKEN": TOKEN} | variables
        self.address = "127.0.0.1:0"
        self.start()

    def model_options(self) -> list[str]:
        base_url = f"http://127.0.0.1:{self.model.server_port}/v1"
        return ["--model", "openai-chat/scripted", "--base-url", base_url]

    def start(self) -> None:
        self.process = subprocess.Popen(
            [BINARY, "serve", "--listen", self.address, *self.model_options(), *self.options],
            cwd=self.home,
            env=self.env,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self.process.stdout
        self.address = self.process.stdout.readline().strip().split("http://")[1]

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        assert self.process.stdout
        self.process.stdout.close()

    def call(self, method: str, path: str, body: object = None) -> Any:
        data = body if isinstance(body, bytes) else json.dumps(body or {}).encode()
        url, headers = f"http://{self.address}/v1/{path}", {"Authorization": f"Bearer {TOKEN}"}
        request = urllib.request.Request(url, data, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.loads(response.read() or "null")

    def prompt(self, session: str, text: str, **fields: object) -> None:
        self.call("POST", "sessions", {"id": session})
        self.call("POST", f"sessions/{session}/prompts", {"text": text, **fields})

    def import_long_session(self, session: str, messages: int) -> None:
        """Its messages say `Question N` and `Answer N`, from 1."""
        events: list[tuple[str, object]] = [
            ("created", {"profile": {"id": session, "pool": "cli"}})
        ]
        for turn in range(1, messages // 2 + 1):
            prompt = {"id": f"p{turn}", "prompt": {"text": f"Question {turn}"}, "delivery": "steer"}
            events += [
                ("prompted", prompt),
                ("step.started", {"origin": "openai-chat/scripted"}),
                ("text.started", {"part": 0}),
                ("text.ended", {"part": 0, "text": f"Answer {turn}"}),
                ("step.ended", {"finish": "stop", "usage": {"input": turn, "output": 2}}),
                ("turn.ended", {"verdict": {"status": "completed", "message": len(events) + 1}}),
            ]
        lines = [
            {"format": "abide.session", "version": 1},
            *(
                {"seq": seq, "type": f"session.next.{name}.1", "time": seq, "data": data}
                for seq, (name, data) in enumerate(events)
            ),
            {"end": {"events": len(events), "blobs": 0}},
        ]
        self.call("POST", f"sessions/{session}/import", "\n".join(map(json.dumps, lines)).encode())
