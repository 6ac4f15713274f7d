"""Abide's Python SDK, with its private server. It needs `--url`."""

import time
from concurrent.futures import ThreadPoolExecutor

from abide_sdk import Runtime, tool

from common import PROMPT, Workload, parse_options


def main() -> None:
    options = parse_options()
    work = Workload(options)

    @tool
    def echo(step: int) -> str:
        """Return 1 KiB of text."""
        return str(work.echo({"id": "", "step": step})["content"])

    with Runtime(options.db, model="openai-chat/m", base_url=options.url, tools=[echo]) as runtime:

        def run(session_id: str) -> object:
            return runtime.session(session_id).run(PROMPT).text

        began = time.perf_counter()
        with ThreadPoolExecutor(options.sessions) as pool:
            finals = list(pool.map(run, options.session_ids))
        seconds = time.perf_counter() - began
    work.report("abide-sdk", "sync", seconds, finals)


if __name__ == "__main__":
    main()
