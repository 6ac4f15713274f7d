"""The scripted model of the server's tests, which here speaks Anthropic's protocol too."""

import json
from typing import Any

from real_server import Beat, Model, Responder

ANSWER = "All done."


class AnyModel(Model):
    """Gives the queued replies in turn, and then always `ANSWER`."""

    def __init__(self) -> None:
        super().__init__()
        self.RequestHandlerClass = AnyResponder
        self.address = f"127.0.0.1:{self.server_port}"

    def reply_to(self, request: Any) -> tuple[Beat, ...] | int:
        if self.replies.empty():
            self.say(ANSWER)
        return super().reply_to(request)

    def last_request(self) -> str:
        return json.dumps(self.requests[-1])


class AnyResponder(Responder):
    def do_POST(self) -> None:
        if not self.path.endswith("/messages"):
            return super().do_POST()
        request = self.rfile.read(int(self.headers["content-length"]))
        [beat] = self.server.reply_to(json.loads(request))
        if isinstance(beat, str):
            block, stop = {"type": "text", "text": ""}, "end_turn"
            delta = {"type": "text_delta", "text": beat}
        else:
            call = f"toolu_{len(self.server.requests)}"
            block, stop = {"type": "tool_use", "id": call, "name": beat[0], "input": {}}, "tool_use"
            delta = {"type": "input_json_delta", "partial_json": json.dumps(beat[1])}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.event("message_start", message={"usage": {"input_tokens": 100}})
        self.event("content_block_start", index=0, content_block=block)
        self.event("content_block_delta", index=0, delta=delta)
        self.event("content_block_stop", index=0)
        self.event("message_delta", delta={"stop_reason": stop}, usage={"output_tokens": 10})
        self.event("message_stop")

    def event(self, kind: str, **fields: object) -> None:
        data = json.dumps({"type": kind, **fields})
        self.wfile.write(f"event: {kind}\ndata: {data}\n\n".encode())
