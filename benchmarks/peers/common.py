"""The workload, command line and report that the peers' benchmarks share.

A step is one model call (200 bytes of text and one `echo` call) plus that tool's 1 KiB
result. After N steps one more model call returns the final text. The model is a function in this
process, or with `--url` the server of instant_model.mjs.
"""

import argparse
import json
import os
import resource
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from chat import ChatClient, Message

PROMPT = "Call echo until you are done."
FINAL = "done"
TEXT_BYTES = 200
RESULT_BYTES = 1024
BLOCK = 100


@dataclass(frozen=True)
class Options:
    steps: int
    sessions: int
    db: str
    url: str | None

    @property
    def session_ids(self) -> list[str]:
        return [f"session-{i}" for i in range(self.sessions)]


def parse_options() -> Options:
    """Parse the command line and turn telemetry off."""
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        os.environ[name] = "false"
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--sessions", type=int, default=1)
    parser.add_argument("--db", required=True, help="a new file, or for DBOS a postgres:// URL")
    parser.add_argument("--url", help="the URL that instant_model.mjs has printed")
    options = Options(**vars(parser.parse_args()))
    if Path(options.db).exists():
        parser.error(f"{options.db} exists; a measurement needs a new database")
    return options


class Workload:
    """The scripted model and the tool, independent of any framework."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.requests: list[float] = []
        self.tool_runs: list[int] = []
        self.client = ChatClient(options.url) if options.url else None

    def model(self, history: Sequence[Message]) -> Message:
        step, extra = divmod(len(history) - 1, 2)
        if history[0]["content"] != PROMPT or extra:
            raise RuntimeError(f"broken history of {len(history)} items")
        self.requests.append(time.perf_counter())
        if self.client:
            return self.client.complete(history)
        if step >= self.options.steps:
            return {"by": "assistant", "content": FINAL}
        return {
            "by": "assistant",
            "content": f"step {step} ".ljust(TEXT_BYTES, "t"),
            "call": {"id": f"call-{step}", "name": "echo", "step": step},
        }

    def echo(self, call: Message) -> Message:
        self.tool_runs.append(call["step"])
        result = f"result {call['step']} ".ljust(RESULT_BYTES, "r")
        return {"by": "tool", "call_id": call["id"], "content": result}

    def report(self, package: str, variant: str, seconds: float, finals: Sequence[object]) -> None:
        """Check that the work was done, then print one JSON line. Close the database first."""
        options = self.options
        total = options.steps * options.sessions
        if list(finals) != [FINAL] * options.sessions:
            raise RuntimeError(f"wrong final texts: {finals!r}")
        if len(self.tool_runs) != total:
            raise RuntimeError(f"wrong count of tool calls: {len(self.tool_runs)}")
        # An SDK's requests are made by its server, and so are not seen here.
        if self.requests and len(self.requests) != total + options.sessions:
            raise RuntimeError(f"wrong count of model calls: {len(self.requests)}")
        files = (Path(f"{options.db}{suffix}") for suffix in ("", "-wal", "-journal"))
        marks = self.requests[:: BLOCK * options.sessions]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        row = {
            "peer": package,
            "variant": variant,
            "steps": options.steps,
            "sessions": options.sessions,
            "seconds": round(seconds, 4),
            "steps_per_s": round(total / seconds, 2),
            "db_bytes": sum(file.stat().st_size for file in files if file.exists()),
            "peak_rss_bytes": peak * (1 if sys.platform == "darwin" else 1024),
            "block_ms": [(end - start) * 1000 / BLOCK for start, end in pairwise(marks)],
        }
        print(json.dumps(row), flush=True)
