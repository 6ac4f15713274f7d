"""DBOS: one workflow per session, and a DBOS step per model or tool call.

On SQLite the file is switched to WAL before DBOS opens it, which is its fastest durable set-up.
"""

import sqlite3
import time
from contextlib import closing

from dbos import DBOS, SetWorkflowID, WorkflowHandle

from chat import Message
from common import PROMPT, Workload, parse_options


def main() -> None:
    options = parse_options()
    work = Workload(options)
    if options.db.startswith("postgres://"):
        variant, url = "postgres", options.db.replace("postgres://", "postgresql://", 1)
    else:
        variant, url = "wal", f"sqlite:///{options.db}"
        with closing(sqlite3.connect(options.db)) as connection:
            connection.execute("PRAGMA journal_mode=WAL")

    # DBOS stores the output of a step but not its arguments, so the history is not rewritten.
    @DBOS.step()
    def model(history: list[Message]) -> Message:
        return work.model(history)

    @DBOS.step()
    def echo(call: Message) -> Message:
        return work.echo(call)

    @DBOS.workflow()
    def agent(prompt: str) -> str:
        history: list[Message] = [{"by": "user", "content": prompt}]
        while "call" in (reply := model(history)):
            history += [reply, echo(reply["call"])]
        return str(reply["content"])

    def start(session_id: str) -> WorkflowHandle[str]:
        with SetWorkflowID(session_id):
            return DBOS.start_workflow(agent, PROMPT)

    DBOS(
        config={
            "name": "bench",
            "system_database_url": url,
            "enable_otlp": False,
            "log_level": "WARNING",
            "max_executor_threads": options.sessions + 8,
        }
    )
    DBOS.launch()
    began = time.perf_counter()
    handles = [start(session_id) for session_id in options.session_ids]
    finals = [handle.get_result() for handle in handles]
    seconds = time.perf_counter() - began
    DBOS.destroy()
    work.report("dbos", variant, seconds, finals)


if __name__ == "__main__":
    main()
