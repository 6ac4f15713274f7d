"""An editor, made of the protocol's official client."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import acp
from acp.schema import AllowedOutcome, RequestPermissionResponse

from real_server import BINARY, Model


class Editor:
    """It keeps each update as JSON, and leaves each request for permission to the test."""

    agent: Any
    process: asyncio.subprocess.Process

    def __init__(self) -> None:
        self.updates: list[dict[str, Any]] = []
        self.updated = asyncio.Condition()
        self.asked: asyncio.Queue[tuple[Any, asyncio.Future[str]]] = asyncio.Queue()

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        async with self.updated:
            self.updates.append(update.model_dump(by_alias=True, exclude_none=True))
            self.updated.notify_all()

    async def request_permission(self, tool_call: Any, **_: Any) -> RequestPermissionResponse:
        choice: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.asked.put_nowait((tool_call, choice))
        outcome = AllowedOutcome(outcome="selected", option_id=await choice)
        return RequestPermissionResponse(outcome=outcome)

    async def choose(self, option: str) -> Any:
        """Answers the next request, and returns the call that it was about."""
        call, choice = await self.asked.get()
        choice.set_result(option)
        return call

    def prompt(self, session: str, text: str, *blocks: Any) -> asyncio.Task[Any]:
        prompt = [{"type": "text", "text": text}, *blocks]
        return asyncio.create_task(self.agent.prompt(session_id=session, prompt=prompt))

    def of(self, kind: str) -> list[dict[str, Any]]:
        return [update for update in self.updates if update["sessionUpdate"] == kind]

    def said(self, kind: str = "agent_message_chunk") -> str:
        return "".join(update["content"]["text"] for update in self.of(kind))

    async def hears(self, text: str) -> None:
        async with self.updated:
            await self.updated.wait_for(lambda: text in self.said() or text in str(self.updates))


@asynccontextmanager
async def open_editor(home: Path, model: Model, *options: str) -> AsyncIterator[Editor]:
    editor = Editor()
    base_url = f"http://127.0.0.1:{model.server_port}/v1"
    args = ["acp", "--model", "openai-chat/scripted", "--base-url", base_url, *options]
    env = {"HOME": str(home), "PATH": os.environ["PATH"]}
    spawned = acp.spawn_agent_process(
        editor, str(BINARY), *args, env=env, cwd=home, transport_kwargs={"stderr": None}
    )
    # The limit only ends a test that would hang.
    async with asyncio.timeout(120), spawned as (editor.agent, editor.process):
        assert (await editor.agent.initialize(protocol_version=1)).protocol_version == 1
        yield editor
