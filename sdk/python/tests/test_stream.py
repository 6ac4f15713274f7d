"""Streams, and what they do when a connection is lost."""

import asyncio
import os
import signal
import threading

from support import HANG

from abide_sdk import tool, types
from abide_sdk._stream import text_of
from abide_sdk.testing import Call


def test_text_arrives_while_the_model_is_still_writing(start):
    listening, heard = threading.Event(), threading.Event()

    def reply(request):
        assert listening.wait(HANG)
        yield "Grüß "
        assert heard.wait(HANG)
        yield "dich"

    runtime, _ = start(reply)
    session = runtime.session()
    receipt = session.prompt("Hi")
    deltas = []
    for frame in session.events():
        if isinstance(frame, types.EventTurnEnded1):
            break
        if isinstance(frame, types.NoticeCaughtUp):
            listening.set()
        if isinstance(frame, types.Delta):
            deltas.append(frame.text)
            heard.set()

    assert deltas == ["Grüß ", "dich"]
    assert list(receipt.stream_text()) == ["Grüß dich"]


def test_text_has_no_gap_if_a_delta_is_lost():
    def delta(offset, text):
        return types.Delta(type="text.delta", message=4, part=0, offset=offset, text=text)

    def event(cls, seq, name, **data):
        return cls(seq=seq, type=f"session.next.{name}.1", time=0, data=data)

    async def frames():
        yield event(types.EventStepStarted1, 4, "step.started", origin="m")
        yield event(types.EventTextStarted1, 5, "text.started", part=0)
        yield delta(0, "é")
        yield delta(2, "a")
        yield delta(4, "c")
        yield event(types.EventTextEnded1, 6, "text.ended", part=0, text="éabc")

    async def collect():
        return [text async for text in text_of(frames())]

    assert asyncio.run(collect()) == ["é", "a", "bc"]


def test_a_stream_reconnects_with_no_gap_or_repeat(start):
    finish = threading.Event()

    @tool
    def hold() -> bool:
        return finish.wait(HANG)

    runtime, _ = start(Call("hold"), "Done", tools=[hold])
    session = runtime.session()
    events = []
    for frame in session.prompt("Go").events():
        if hasattr(frame, "seq"):
            events.append(frame)
        if isinstance(frame, types.EventToolClaimed1):
            os.kill(runtime._inner._endpoint._child.process.pid, signal.SIGKILL)
            finish.set()

    assert isinstance(events[0], types.EventPrompted1)
    assert events[-1].data.verdict.status == "completed"
    assert events == [it for it in session.log() if it.seq >= events[0].seq]
