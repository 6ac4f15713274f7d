"""Programs that are killed. scripts/check also runs these against the installed wheel."""

import fcntl
import subprocess
import sys
import time
from pathlib import Path

from support import HANG, until

from abide_sdk.testing import Call, ScriptedModel

EXAMPLE = Path(__file__).parent.parent / "examples/refund.py"
PROGRAM = """
import sys, threading
from abide_sdk import Runtime, tool

@tool
def refund(order: int) -> str:
    print("refunding", flush=True)
    threading.Event().wait()

with Runtime("agents.db", model="openai-chat/m", base_url=sys.argv[1], tools=[refund]) as runtime:
    print(runtime.session("ticket-42").run("Refund order 7", id="mail-913").text)
"""


def kill_in_the_tool(command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as program:
        try:
            assert program.stdout.readline().lower().startswith("refunding")
        finally:
            program.kill()


def output_of(command):
    return subprocess.check_output(command, text=True, timeout=HANG)


def test_after_a_kill_the_program_goes_on_at_once_and_does_not_repeat_the_tool(capsys):
    asked_at = []

    def apologize(request):
        asked_at.append(time.monotonic())
        return "I will check on that"

    with ScriptedModel(Call("refund", order=7), apologize) as model:
        command = [sys.executable, "-c", PROGRAM, model.url]
        kill_in_the_tool(command)
        restarted_at = time.monotonic()
        assert output_of(command) == "I will check on that\n"

    _, second = model.requests
    assert "unknown" in second.results[0]
    seconds = asked_at[0] - restarted_at
    with capsys.disabled():
        print(f"\nThe next request came {seconds:.2f} s after the program was run again.")
    # A busy machine can miss the 2 s that are promised. Waiting out the lease would take 30.
    assert seconds < 20


def test_the_child_ends_when_its_parent_is_killed():
    kill_in_the_tool([sys.executable, EXAMPLE, "--seconds=60"])

    # The child's standard input is this file, so the lock is free only once the child has ended.
    [path] = Path("refund.db-workers").iterdir()
    with path.open() as lock:

        def is_free():
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            return True

        assert until(is_free)


def test_the_example_runs_with_no_key():
    first, second = output_of([sys.executable, EXAMPLE]), output_of([sys.executable, EXAMPLE])

    assert first.startswith("Refunding order 7")
    assert second == "The refund tool said: Refunded order 7\n"
    assert first.endswith(second)
