"""The official AG-UI client."""

import json
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from real_server import Abide
from support import token


def test_a_conversation_with_an_approval_outlasts_two_kills(start: Callable[..., Abide]) -> None:
    abide = start()
    bearer = token(scope="read prompt answer", session="ticket-42", sub="ann")
    script = Path(__file__).with_name("ag_ui_client.mjs")
    command = ["node", script, f"http://{abide.address}/v1/ag-ui", bearer]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as node:

        def run(text: str = "") -> Any:
            print(text, file=node.stdin, flush=True)
            return json.loads(node.stdout.readline())

        abide.model.say(
            "Let me ", "see. 🙂", ("bash", {"command": "echo ran >> log; echo refunded"})
        )
        asked = run("Refund order 7")
        [interrupt] = asked["interrupts"]
        assert interrupt["toolCallId"] == asked["messages"][-1]["toolCalls"][0]["id"]
        abide.kill()
        abide.start()

        # The second kill cuts the stream, once the call has run and before the model answers.
        killed = threading.Event()
        abide.model.say(abide.kill, killed.set)
        run()
        killed.wait()
        abide.model.say("It is ", "refunded.")
        abide.start()
        assert run()["interrupts"] == []

        abide.model.say("Bye.")
        last = run("Thanks")
        node.stdin.close()

    assert last["error"] is None
    assert [(it["role"], it["content"].strip()) for it in last["messages"]] == [
        ("user", "Refund order 7"),
        ("assistant", "Let me see. 🙂"),
        ("tool", "refunded"),
        ("assistant", "It is refunded."),
        ("user", "Thanks"),
        ("assistant", "Bye."),
    ]
    assert (abide.home / "log").read_text() == "ran\n"
    assert abide.call("GET", f"requests/{interrupt['id']}")["resolution"]["by"] == "ann"
