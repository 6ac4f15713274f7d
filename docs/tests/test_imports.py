"""The examples that bring a session in from a file, and the query of its stored events."""

import json
import shlex
import sqlite3
from contextlib import closing

from manual import examples, fill
from model import ANSWER
from real_server import ROOT


@examples("history.md", export='"format":"abide.session"')
def test_the_format_of_an_export(reader, export):
    reader.write("s1.jsonl", export)
    reader.run("abide import s1.jsonl")
    assert "Hello" in reader.run("abide show s1")


@examples("history.md", load="messages.json")
def test_a_list_of_messages(reader, load):
    messages = [{"role": "user", "content": "Ping"}, {"role": "assistant", "content": "Pong"}]
    reader.write("messages.json", json.dumps(messages))
    reader.run(load)
    assert "Pong" in reader.run("abide show s1")


@examples("history.md", load="--opencode")
def test_opencode(reader, load):
    path = reader.write("~/.local/share/opencode/opencode.db", "")
    with closing(sqlite3.connect(path)) as database:
        database.executescript((ROOT / "crates/opencode/tests/databases/fresh.sql").read_text())
    assert reader.run(fill(load, "ses_…", "ses_tools")).endswith(f"{ANSWER}\n")
    assert "tool_result" in reader.model.last_request()


@examples("stores.md", query="SELECT")
def test_the_query_gives_the_log_on_both_stores(reader, postgres, query):
    reader.write("query.sql", query)
    url = shlex.quote(postgres)

    def log(database):
        reader.prompt("ticket-42", "Hello", f"--db {database}")
        lines = reader.run(f"abide log ticket-42 --json --db {database}").splitlines()
        return [(it["seq"], it["type"], it["data"]) for it in map(json.loads, lines)]

    def events(rows):
        return [(int(seq), kind, json.loads(data)) for seq, kind, data in rows]

    logged = log("agents.db")
    with closing(sqlite3.connect(reader.path("agents.db"))) as database:
        assert events(database.execute(query)) == logged

    logged = log(url)
    rows = reader.run(f"PGOPTIONS=--search_path=abide psql {url} -At -f query.sql")
    assert events(row.split("|", 2) for row in rows.splitlines()) == logged
