"""Times the lists that the inspector asks for, at 100,000 sessions.

It uses PostgreSQL if ABIDE_TEST_POSTGRES is set, and else SQLite. The sessions are copies of one real
session's row, made in SQL, since a list reads nothing else.
"""

import os
import sqlite3
import statistics
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from real_server import Abide

SESSIONS = 100_000
RUNS = 21
TITLE = "Why was order NUMBER charged twice, and can the customer have a refund?"
# The times are scattered, so the order of activity is not that of the table.
COPY = f"""
WITH RECURSIVE number(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM number WHERE n < {SESSIONS})
INSERT INTO session (session_id, id, pool, status, head, phase, usage, time_updated, details, search_text)
SELECT n + 1000, replace(id, 'NUMBER', CAST(n AS text)), pool,
    CASE WHEN n % 1000 = 0 THEN 'failed' WHEN n % 10 = 0 THEN 'waiting' ELSE 'idle' END,
    head, phase, usage, time_updated - (n * CAST(7919 AS bigint)) % {SESSIONS} * 1000,
    replace(details, 'NUMBER', CAST(n AS text)), replace(search_text, 'number', CAST(n AS text))
FROM session, number
"""
QUERIES = [
    "sort=updated",
    "sort=updated&status=failed",
    "sort=updated&status=parked",
    "sort=updated&q=refund",
    "sort=updated&q=order+77777",
    "sort=updated&q=nowhere",
    "q=nowhere",
]


def execute(home: Path, postgres: str | None) -> None:
    if postgres:
        commands = ["-c", "SET search_path = abide", "-c", COPY, "-c", "VACUUM ANALYZE session"]
        subprocess.run(["psql", "-q", "-v", "ON_ERROR_STOP=1", postgres, *commands], check=True)
    else:
        with closing(sqlite3.connect(home / "abide.db")) as database, database:
            database.execute(COPY)


def measure(abide: Abide, query: str) -> None:
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        found = len(abide.call("GET", f"sessions?limit=25&{query}")["items"])
        times.append(1000 * (time.perf_counter() - start))
    print(f"{query}: {found} found, {statistics.median(times):.1f} ms, at most {max(times):.1f}")


def main() -> None:
    postgres = os.environ.get("ABIDE_TEST_POSTGRES")
    with tempfile.TemporaryDirectory() as home:
        abide = Abide(Path(home), "--db", postgres or "abide.db")
        try:
            abide.prompt(f"ses_{'0' * 26}NUMBER", TITLE, resume=False)
            abide.kill()
            execute(Path(home), postgres)
            abide.start()
            for query in QUERIES:
                measure(abide, query)
        finally:
            abide.kill()


if __name__ == "__main__":
    main()
