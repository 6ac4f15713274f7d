"""What the tests and the chaos run share."""

import os
import subprocess
import time

from abide_sdk._binary import find_binary
from abide_sdk.testing import ScriptedModel

HANG = 30
"""Seconds after which a wait counts as a hang."""
TOKEN = "a-token-that-only-these-tests-use"
PRICES = '[models."openai-chat/scripted"]\nprice = { input = 1000, output = 1000 }\n'
"""Configuration under which the scripted model, which reports no usage, has it estimated."""


def until(probe):
    """Waits for a state that no event announces, and returns what the probe then gave."""
    deadline = time.monotonic() + HANG
    while not (found := probe()):
        assert time.monotonic() < deadline, "the state never came"
        time.sleep(0.01)
    return found


def last_result(request):
    """A reply that repeats the last tool result."""
    return request.results[-1]


class Node:
    """An `abide serve` that comes back on the same port after a kill."""

    def __init__(self, database, model, home, *arguments, stderr=None):
        self.url = "http://127.0.0.1:0"
        self._command = [find_binary(), "serve", f"--db={database}", f"--dir={home}", *arguments]
        self._command += [f"--model={ScriptedModel.name}", f"--base-url={model.url}"]
        self.environment = {**os.environ, "ABIDE_TOKEN": TOKEN, "XDG_CONFIG_HOME": str(home)}
        self._stderr = stderr
        self.start()

    def start(self):
        self.process = subprocess.Popen(
            [*self._command, f"--listen={self.url.removeprefix('http://')}"],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            text=True,
        )
        line = self.process.stdout.readline()
        assert line.startswith("listening on "), "the node did not start"
        self.url = line.split()[-1]

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
