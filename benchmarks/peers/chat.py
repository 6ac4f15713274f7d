"""The leanest Chat Completions client, so that a peer is not charged for a vendor's library."""

import json
import threading
from collections.abc import Sequence
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

# Keyed "by", not "role": LangGraph turns role/content dicts into its own message objects.
Message = dict[str, Any]

PARAMETERS = {"type": "object", "properties": {"step": {"type": "integer"}}, "required": ["step"]}
TOOLS = [{"type": "function", "function": {"name": "echo", "parameters": PARAMETERS}}]


class ChatClient:
    """Keeps one connection open for each thread."""

    def __init__(self, url: str) -> None:
        self.url = urlsplit(url)
        self.local = threading.local()

    def complete(self, history: Sequence[Message]) -> Message:
        if not hasattr(self.local, "connection"):
            self.local.connection = HTTPConnection(self.url.netloc)
        messages = [encode(message) for message in history]
        body = json.dumps({"model": "m", "stream": True, "tools": TOOLS, "messages": messages})
        self.local.connection.request("POST", f"{self.url.path}/chat/completions", body.encode())
        return decode(self.local.connection.getresponse().read().decode())


def encode(message: Message) -> Message:
    encoded = {"role": message["by"], "content": message["content"]}
    if call := message.get("call"):
        function = {"name": call["name"], "arguments": call["arguments"]}
        encoded["tool_calls"] = [{"id": call["id"], "type": "function", "function": function}]
    elif "call_id" in message:
        encoded["tool_call_id"] = message["call_id"]
    return encoded


def decode(stream: str) -> Message:
    message: Message = {"by": "assistant", "content": ""}
    for line in stream.splitlines():
        if not line.startswith("data: {"):
            continue
        delta = json.loads(line.removeprefix("data: "))["choices"][0]["delta"]
        message["content"] += delta.get("content", "")
        for call in delta.get("tool_calls", []):
            function = call["function"]
            message["call"] = {"id": call["id"], **function, **json.loads(function["arguments"])}
    return message
