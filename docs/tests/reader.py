"""Someone who pastes examples into a shell, in a home and a project folder of their own."""

import json
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from model import AnyModel
from real_server import BINARY

MODEL = "anthropic/claude-sonnet-5"


def until(condition: Callable[[], object], explain: Callable[[], str] = str) -> None:
    """The limit is only so that a test which hangs fails."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, f"it never happened\n{explain()}"
        time.sleep(0.02)


class Shell:
    """One running script. It prints to files, because a server that it leaves would hold a pipe."""

    def __init__(self, script: str, log: Path, **options: Any) -> None:
        self.script, self.files = script, (log.with_suffix(".out"), log.with_suffix(".err"))
        command = ["bash", "-e", "-o", "pipefail", "-c", script]
        with self.files[0].open("w") as out, self.files[1].open("w") as err:
            self.process = subprocess.Popen(
                command, stdout=out, stderr=err, start_new_session=True, **options
            )

    @property
    def output(self) -> str:
        return self.files[0].read_text(errors="replace")

    @property
    def errors(self) -> str:
        return self.files[1].read_text(errors="replace")

    def describe(self) -> str:
        return f"{self.script}\nstatus: {self.process.poll()}\n{self.output}\n{self.errors}"

    def send(self, text: str) -> None:
        self.process.stdin.write(text.encode())
        self.process.stdin.flush()

    def finish(self, status: int = 0) -> str:
        until(lambda: self.process.poll() is not None, self.describe)
        assert self.process.returncode == status, self.describe()
        return self.output

    def wait_for(self, text: str) -> str:
        """Returns the first whole line that has this text."""
        line = re.compile(f"^.*{re.escape(text)}.*\n", re.MULTILINE)
        # A script that has ended well may have left a server, which can still print the line.
        until(lambda: line.search(self.output) or self.process.poll(), self.describe)
        found = line.search(self.output)
        assert found, self.describe()
        return found[0]

    def kill(self) -> None:
        """Also ends what the script started in the background."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class Reader:
    def __init__(self, folder: Path) -> None:
        self.folder, self.home, self.project = folder, folder / "home", folder / "project"
        for path in (self.home, self.project, folder / "bin"):
            path.mkdir()
        (folder / "bin/abide").symlink_to(BINARY)
        # Without this, curl exits with 0 on a 4xx.
        self.write("~/.curlrc", "fail-with-body\n")
        self.model, self.shells = AnyModel(), []
        # A bound socket keeps the port from other processes, and still lets the server listen on it.
        self.reservation = socket.socket()
        self.reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.reservation.bind(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.reservation.getsockname()[1]}"
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{folder}/bin:{os.environ['PATH']}",
            "ANTHROPIC_API_KEY": "scripted",
            "ANTHROPIC_BASE_URL": f"http://{self.model.address}",
            "OPENAI_API_KEY": "scripted",
            "OPENAI_BASE_URL": f"http://{self.model.address}/v1",
        }

    def localize(self, example: str) -> str:
        """Moves the manual's fixed ports to this reader's server and model."""
        example = re.sub(r"abide serve(?!.*--listen)", r"\g<0> --listen 127.0.0.1:7433", example)
        example = example.replace("127.0.0.1:7433", self.address)
        return example.replace("127.0.0.1:8080", self.model.address)

    def path(self, name: str) -> Path:
        return self.home / name[2:] if name.startswith("~/") else self.project / name

    def write(self, name: str, text: str) -> Path:
        path = self.path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def configure(self, toml: str) -> Path:
        return self.write("~/.config/abide/config.toml", self.localize(toml))

    def start(self, script: str, stdin: int = subprocess.DEVNULL) -> Shell:
        log = self.folder / f"shell-{len(self.shells)}"
        shell = Shell(self.localize(script), log, cwd=self.project, env=self.env, stdin=stdin)
        self.shells.append(shell)
        return shell

    def run(self, script: str, status: int = 0) -> str:
        return self.start(script).finish(status)

    def json(self, command: str) -> Any:
        return json.loads(self.run(f"{command} --json"))

    def prompt(self, session: str, text: str, options: str = "", status: int = 0) -> None:
        self.run(f"abide run --model {MODEL} --session {session} {options} '{text}'", status)

    def serve(self, script: str = f"abide serve --model {MODEL}") -> Shell:
        server = self.start(script)
        server.wait_for("listening on http://")
        return server

    def close(self) -> None:
        for shell in self.shells:
            shell.kill()
        self.reservation.close()
        self.model.shutdown()
        self.model.server_close()
