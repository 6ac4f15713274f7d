"""Runs examples/support_service with the commands of its README."""

import http.client
import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from support import HANG

from abide_sdk._binary import find_binary

EXAMPLE = Path(__file__).parent.parent / "examples/support_service"
PORTS = ["7440", "7441", "7442"]


def copy_with_free_ports():
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in PORTS]
        ports = {old: str(it.getsockname()[1]) for old, it in zip(PORTS, sockets, strict=True)}
    for name in ("README.md", "abide.toml", "service.py"):
        text = (EXAMPLE / name).read_text()
        Path(name).write_text(re.sub("|".join(PORTS), lambda it: ports[it[0]], text))
    return ports


def end_group(shell):
    # The group is gone if the README's own commands have ended it.
    with suppress(ProcessLookupError):
        os.killpg(shell.pid, signal.SIGKILL)


def test_one_tenants_refund_is_paid_once_and_the_others_approval_expires(stack, tmp_path):
    ports = copy_with_free_ports()
    start, stop = re.findall(r"```sh\n(.*?)```", Path("README.md").read_text(), re.DOTALL)
    Path("bin").mkdir()
    Path("bin/abide").symlink_to(find_binary())
    path = f"{tmp_path / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    shell = stack.enter_context(
        subprocess.Popen(
            ["bash", "-c", f"set -e\n{start}\nread\nset +e\n{stop}"],
            env={**os.environ, "PATH": path, "HOME": str(tmp_path), "PYTHONUNBUFFERED": ""},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
    )
    stack.callback(end_group, shell)

    answers, ended = [], set()
    while len(answers) < 3 or len(ended) < 2:
        line = shell.stdout.readline()
        assert line, "the commands ended early"
        if line.startswith("desk:"):
            ended.add(line)
        elif line.startswith(("acme:", "globex:")):
            answers.append(line)

    assert answers[:2] == ["acme: Refunded order 7\n"] * 2
    assert re.match("globex: .*expired", answers[2])
    assert ended == {f"desk: {tenant}'s ticket-42 has ended\n" for tenant in ("acme", "globex")}
    with closing(sqlite3.connect("bank.db")) as bank:
        assert bank.execute("select tenant, order_id from refunds").fetchall() == [("acme", 7)]
    with closing(http.client.HTTPConnection(f"127.0.0.1:{ports['7441']}")) as desk:
        desk.request("POST", "/", '{"type": "request.opened", "tenant": "acme"}')
        assert desk.getresponse().status == 401

    shell.communicate("\n", timeout=HANG)
    assert shell.returncode == 0
