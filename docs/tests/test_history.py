"""The examples that revert, copy and delete stored sessions."""

import shlex

import pytest

from manual import examples, fill
from model import ANSWER


@pytest.fixture
def reader(reader):
    """Has the session `s1`, whose first answer is message 4 and whose second turn wrote a file."""
    reader.prompt("s1", "First")
    reader.model.say(("write", {"path": "notes", "content": "new\n"}))
    reader.prompt("s1", "Second", "--allow write")
    return reader


def messages(reader, session, options=""):
    return reader.json(f"abide show {session} {options}")["messages"]


def sessions(reader):
    return [session["id"] for session in reader.json("abide sessions")]


@examples("history.md", revert="--clear")
def test_revert(reader, revert):
    before = messages(reader, "s1")
    assert "#4" in reader.run(revert)
    assert messages(reader, "s1") == before[:2]
    assert reader.path("notes").exists()


@examples("history.md", restore="--files")
def test_restoring_files(reader, restore):
    assert "+new" in reader.run(restore)
    assert not reader.path("notes").exists()


@examples("history.md", fork="abide fork", delete="abide delete")
def test_fork_and_delete(reader, fork, delete):
    assert reader.run(fork) == f"s2\n{ANSWER}\n"
    assert "First" in reader.model.last_request()
    assert "Second" not in reader.model.last_request()
    reader.run(delete)
    assert sessions(reader) == ["s1"]


@examples("history.md", move="abide export")
def test_export_and_import(reader, postgres, move):
    url = shlex.quote(postgres)
    reader.run(fill(move, "postgres://abide@localhost/abide", url))
    for database in ("other.db", url):
        assert messages(reader, "s1", f"--db {database}") == messages(reader, "s1")


@examples("history.md", backup="abide backup")
def test_backup(reader, backup):
    reader.run(backup)
    assert messages(reader, "s1", "--db copy.db") == messages(reader, "s1")
