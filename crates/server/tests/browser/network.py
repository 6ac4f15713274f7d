"""What stands between the browser and the server: a link that can be slow or dead, and TLS."""

import re
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer

REQUEST_LINE = re.compile(rb"(GET|POST|PUT|DELETE) \S+")


class Link(ThreadingTCPServer):
    """Passes bytes on, one connection for each, so the browser's limit on connections applies."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, target: str) -> None:
        super().__init__(("127.0.0.1", 0), Connection)
        host, port = target.split(":")
        self.target = (host, int(port))
        self.address = f"127.0.0.1:{self.server_address[1]}"
        # Seconds that are added to each request, half on either way.
        self.latency = 0.0
        # Requests that match never reach the server, or never get their reply.
        self.swallows_requests: str | None = None
        self.swallows_replies: str | None = None
        self.before_request: Callable[[str], None] = lambda _: None
        # Each request that has come, such as `GET /v1/server?`.
        self.requests: list[str] = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def count(self, pattern: str) -> int:
        return sum(matches(pattern, request) for request in self.requests)

    def close(self) -> None:
        self.shutdown()
        self.server_close()


def matches(pattern: str | None, request: str) -> bool:
    return pattern is not None and re.search(pattern, request) is not None


class Connection(BaseRequestHandler):
    server: Link
    loses_request = loses_reply = delays_reply = False

    def handle(self) -> None:
        # Either end may hang up at any time, and the other then learns of it by the same means.
        with suppress(OSError), socket.create_connection(self.server.target) as upstream:
            for end in (upstream, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.pass_replies, args=(upstream,), daemon=True).start()
            while data := self.request.recv(65536):
                if line := REQUEST_LINE.match(data):
                    self.begin(line[0].decode())
                if not self.loses_request:
                    upstream.sendall(data)
            upstream.shutdown(socket.SHUT_RDWR)

    def begin(self, request: str) -> None:
        link = self.server
        self.loses_request = matches(link.swallows_requests, request)
        self.loses_reply = matches(link.swallows_replies, request)
        self.delays_reply = True
        link.requests.append(request)
        link.before_request(request)
        time.sleep(link.latency / 2)

    def pass_replies(self, upstream: socket.socket) -> None:
        with suppress(OSError):
            while data := upstream.recv(65536):
                if self.delays_reply:
                    self.delays_reply = False
                    time.sleep(self.server.latency / 2)
                if not self.loses_reply:
                    self.request.sendall(data)
        if not self.loses_request:
            with suppress(OSError):
                self.request.shutdown(socket.SHUT_RDWR)


NGINX = """
daemon off; master_process off; pid nginx.pid; error_log error.log;
events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server {{
        listen {address} ssl;
        ssl_certificate cert.pem; ssl_certificate_key key.pem;
        client_max_body_size 32m;
        location / {{ proxy_pass http://{target}; proxy_http_version 1.1; }}
    }}
}}
"""


class TlsProxy:
    """nginx with a certificate of its own. It speaks HTTP/1.1, which is the harder case."""

    def __init__(self, folder: Path, target: str) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.address = f"127.0.0.1:{port}"
        folder.mkdir()
        (folder / "nginx.conf").write_text(NGINX.format(address=self.address, target=target))
        certify = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost"
        files = ["-keyout", "key.pem", "-out", "cert.pem"]
        subprocess.run([*certify.split(), *files], cwd=folder, check=True, capture_output=True)
        self.process = subprocess.Popen(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
        while not (folder / "nginx.pid").exists():
            assert self.process.poll() is None, "nginx did not start"
            time.sleep(0.01)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
