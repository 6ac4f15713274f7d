"""HTTP/1.1 over pooled connections, parsed by httptools.

Each tool call takes two requests, and a general client would spend more CPU on them than all else
in the call. This one has no redirects, cookies, proxies or compression.
"""

import asyncio
import ssl
import time
from collections import deque
from collections.abc import AsyncGenerator
from functools import cached_property
from urllib.parse import urlsplit

import httptools

CONNECT_TIMEOUT = 10.0
# The server closes a connection that is idle for 75 s, and many proxies do so after 60.
IDLE_SECONDS = 30.0
MAX_IDLE = 256
MAX_BODY_BYTES = 256 << 20
READ_BYTES = 1 << 16


class ConnectError(ConnectionError):
    """No connection was made, so nothing was sent."""


class Connection:
    """Carries one exchange at a time. The parser calls the methods whose names begin with `on_`."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.status = 0
        self.is_complete = False
        self._reader = reader
        self._writer = writer
        self._parser = httptools.HttpResponseParser(self)
        self._body = bytearray()
        self._reusable_until = 0.0

    @property
    def is_reusable(self) -> bool:
        is_open = not (self._reader.at_eof() or self._writer.is_closing())
        return is_open and time.monotonic() < self._reusable_until

    def send(self, request: bytes) -> None:
        self.status = 0
        self.is_complete = False
        self._reusable_until = 0.0
        self._writer.write(request)

    async def receive(self, timeout: float) -> None:
        """Reads more of the response."""
        timer = asyncio.get_running_loop().call_later(timeout, self._time_out, timeout)
        try:
            data = await self._reader.read(READ_BYTES)
        finally:
            timer.cancel()
        if not data:
            raise ConnectionError("the connection was closed")
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError as error:
            raise ConnectionError(f"the response is not HTTP: {error}") from error
        if len(self._body) > MAX_BODY_BYTES:
            raise ConnectionError(f"the response is over {MAX_BODY_BYTES} bytes")

    def take_body(self) -> bytes:
        """The part of the body that has come since the last call."""
        body = bytes(self._body)
        self._body.clear()
        return body

    def close(self) -> None:
        self._writer.transport.abort()

    def on_headers_complete(self) -> None:
        self.status = self._parser.get_status_code()

    def on_body(self, chunk: bytes) -> None:
        self._body += chunk

    def on_message_complete(self) -> None:
        # A response with a status below 200 only precedes the real one.
        self.is_complete = self.status >= 200
        if self.is_complete and self._parser.should_keep_alive():
            self._reusable_until = time.monotonic() + IDLE_SECONDS

    def _time_out(self, timeout: float) -> None:
        self._reader.set_exception(ConnectionError(f"nothing came for {timeout:g} s"))


class Pool:
    """The connections to one server. They belong to the event loop that uses them.

    Each wait holds a connection, so a limit on the busy ones would let waits starve other requests.
    """

    def __init__(self, url: str) -> None:
        self.url = url
        self._parts = urlsplit(url)
        self._headers = f"Host: {self._parts.netloc}\r\nContent-Type: application/json\r\n"
        self._idle: deque[Connection] = deque()
        self._busy: set[Connection] = set()
        self._is_closed = False

    def close(self) -> None:
        """Ends all connections, so that the requests on them fail."""
        self._is_closed = True
        for connection in (*self._idle, *self._busy):
            connection.close()
        self._idle.clear()

    async def request(
        self, method: str, target: str, token: str, body: bytes, timeout: float
    ) -> tuple[int, bytes]:
        """Returns the status and the body. It raises OSError after `timeout` of silence."""
        connection = await self._send(method, target, token, body, timeout)
        try:
            while not connection.is_complete:
                await connection.receive(timeout)
            return connection.status, connection.take_body()
        finally:
            self._release(connection)

    async def stream(
        self, target: str, token: str, timeout: float
    ) -> AsyncGenerator[tuple[int, bytes], None]:
        """Gives the status with each piece of the body. An error's body comes in one piece."""
        connection = await self._send("GET", target, token, b"", timeout)
        try:
            while not connection.is_complete:
                await connection.receive(timeout)
                if connection.status == 200 or connection.is_complete:
                    yield connection.status, connection.take_body()
        finally:
            self._release(connection)

    async def _send(
        self, method: str, target: str, token: str, body: bytes, timeout: float
    ) -> Connection:
        connection = self._take_idle() or await self._connect(min(timeout, CONNECT_TIMEOUT))
        self._busy.add(connection)
        head = (
            f"{method} {self._parts.path}{target} HTTP/1.1\r\n"
            f"{self._headers}Authorization: Bearer {token}\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        connection.send(head.encode() + body)
        return connection

    def _take_idle(self) -> Connection | None:
        while self._idle:
            connection = self._idle.pop()
            if connection.is_reusable:
                return connection
            connection.close()
        return None

    def _release(self, connection: Connection) -> None:
        self._busy.remove(connection)
        if connection.is_reusable and len(self._idle) < MAX_IDLE:
            self._idle.append(connection)
        else:
            connection.close()

    async def _connect(self, timeout: float) -> Connection:
        port = self._parts.port or (443 if self._tls else 80)
        opening = asyncio.open_connection(self._parts.hostname, port, ssl=self._tls)
        try:
            connection = Connection(*await asyncio.wait_for(opening, timeout))
        except (OSError, asyncio.TimeoutError) as error:
            raise ConnectError(str(error) or "connecting timed out") from error
        if self._is_closed:
            connection.close()
            raise ConnectError("the pool has been closed")
        return connection

    @cached_property
    def _tls(self) -> ssl.SSLContext | None:
        return ssl.create_default_context() if self._parts.scheme == "https" else None
