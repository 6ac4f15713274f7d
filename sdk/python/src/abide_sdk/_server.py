"""The private server: one child process for all of a runtime's sessions."""

import hashlib
import logging
import os
import secrets
import select
import subprocess
import threading
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from ._binary import find_binary
from ._tokens import Tokens
from ._units import milliseconds
from .errors import StartupError

logger = logging.getLogger("abide_sdk.server")

GREETING = "listening on "
START_TIMEOUT = 60.0
# How long the server may take to end, once its grace is over.
STOP_TIMEOUT = 10.0
MAX_RESTARTS = 5
RESTART_WINDOW = 60.0
RESTART_DELAY = 0.1
KEPT_LINES = 20
MAX_LINE = 10_000


class PrivateServer:
    """Starts `abide serve --private`, and starts it again when it dies.

    The lock file stays open through restarts. Once it is closed here and in the child, other
    servers take that as proof that this program is dead, and end its claims.
    """

    def __init__(self, database: str, arguments: Sequence[str], worker: str, grace: float) -> None:
        self.token = secrets.token_urlsafe(32)
        self.tokens = Tokens(self.token)
        # Absolute, because the program may change its directory before a restart.
        self._database = database if _is_url(database) else os.path.realpath(database)
        self._directory = Path.cwd()
        self._lock_path = _lock_folder(self._database) / f"{worker}.lock"
        self._arguments = [
            *("serve", "--listen=127.0.0.1:0", "--pool=sdk", f"--grace={milliseconds(grace)}ms"),
            f"--private={self._lock_path}",
            *arguments,
        ]
        self._grace = grace
        self._url: str | None = None
        self._failure: str | None = None
        self._stopping = threading.Event()
        self._spawning = threading.Lock()
        self._supervisor = threading.Thread(target=self._supervise, name="abide", daemon=True)

    def url(self) -> str | None:
        if self._failure is not None:
            raise StartupError(self._failure)
        return self._url

    def failed(self, url: str) -> None:
        """Does nothing, since the supervisor notices a dead child by itself."""

    def start(self) -> None:
        """Blocks until the server listens."""
        try:
            self._lock_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = self._lock_path.open("xb")
        except OSError as error:
            raise StartupError(f"cannot create the server's lock file: {error}") from error
        try:
            self._child = self._spawn()
            self._url = self._child.read_url()
        except BaseException:
            self._lock_path.unlink(missing_ok=True)
            self._lock.close()
            raise
        self._supervisor.start()

    def stop(self, *, holds_claims: bool) -> None:
        """Blocks until the server has ended."""
        with self._spawning:
            self._stopping.set()
            self._child.process.terminate()
        self._supervisor.join(self._grace + STOP_TIMEOUT)
        if self._supervisor.is_alive():
            self._child.process.kill()
            self._supervisor.join()
        # The next server needs the file to end those claims without waiting for their leases.
        if not holds_claims:
            self._lock_path.unlink(missing_ok=True)
        self._lock.close()

    def _spawn(self) -> "Child":
        # A database's URL can hold a password, and any user can read a command line.
        environment = {**os.environ, "ABIDE_TOKEN": self.token, "ABIDE_DB": self._database}
        command = [str(find_binary()), *self._arguments]
        return Child(command, environment, self._directory, self._lock)

    def _supervise(self) -> None:
        deaths: deque[float] = deque(maxlen=MAX_RESTARTS + 1)
        cause = self._child.wait()
        while not self._stopping.is_set():
            self._url = None
            deaths.append(time.monotonic())
            recent = sum(deaths[-1] - death < RESTART_WINDOW for death in deaths)
            if recent > MAX_RESTARTS:
                self._failure = f"giving up after {MAX_RESTARTS} restarts in a minute: {cause}"
                logger.error("%s", self._failure)
                return
            logger.warning("Restarting: %s", cause)
            self._stopping.wait(RESTART_DELAY * (recent - 1))
            try:
                with self._spawning:
                    if self._stopping.is_set():
                        return
                    self._child = self._spawn()
                self._url = self._child.read_url()
                cause = self._child.wait()
            except StartupError as error:
                cause = str(error)


class Child:
    """One life of the server's process."""

    def __init__(
        self, command: list[str], environment: dict[str, str], directory: Path, lock: IO[bytes]
    ) -> None:
        try:
            self.process = subprocess.Popen(
                command,
                env=environment,
                cwd=directory,
                stdin=lock,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                # Ctrl-C must not end the server while tools still have results to report.
                start_new_session=True,
            )
        except OSError as error:
            raise StartupError(f"cannot run {command[0]}: {error}") from error
        self._last_lines: deque[str] = deque(maxlen=KEPT_LINES)
        self._reader = threading.Thread(target=self._read_errors, name="abide-log", daemon=True)
        self._reader.start()

    def read_url(self) -> str:
        """Waits for the server's address. If none comes, it ends the process and raises."""
        output = self.process.stdout
        assert output is not None
        poll = select.poll()
        poll.register(output, select.POLLIN)
        if not poll.poll(START_TIMEOUT * 1000):
            self._last_lines.append(f"it was not listening after {START_TIMEOUT:.0f} s")
        elif (line := output.readline(MAX_LINE)).startswith(GREETING):
            return line.removeprefix(GREETING).strip()
        elif line:
            self._last_lines.append(f"it printed {line!r} in place of its address")
        self.process.kill()
        raise StartupError(self.wait())

    def wait(self) -> str:
        """Waits for the process to end, and says why it has."""
        code = self.process.wait()
        # A process that the server has started can keep the pipe open.
        self._reader.join(1)
        assert self.process.stdout is not None
        self.process.stdout.close()
        how = f"signal {-code}" if code < 0 else f"exit code {code}"
        return "\n".join([f"the private server ended with {how}", *self._last_lines.copy()])

    def _read_errors(self) -> None:
        assert self.process.stderr is not None
        with self.process.stderr as lines:
            while line := lines.readline(MAX_LINE):
                self._last_lines.append(line.rstrip())
                logger.warning("%s", line.rstrip())


def _is_url(database: str) -> bool:
    return database.startswith(("postgres://", "postgresql://"))


def _lock_folder(database: str) -> Path:
    """The folder that all programs of one database share."""
    if not _is_url(database):
        return Path(f"{database}-workers")
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return state / "abide/workers" / hashlib.sha256(database.encode()).hexdigest()[:32]
