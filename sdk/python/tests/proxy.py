"""A loopback proxy before a test's own server, which loses or replaces responses on demand."""

import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class LossyProxy(ThreadingHTTPServer):
    """Passes each request on, and hangs up in place of a response that `loses` picks.

    If `answers` gives a status and a body, they are the response, and the server hears nothing.
    Likewise there is a 401 if `refuses` picks the token, with the request's path and body.
    """

    def __init__(
        self,
        upstream,
        loses=lambda path, reply: False,
        answers=lambda path: None,
        refuses=lambda token, request: False,
        tls=None,
    ):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.upstream = upstream.removeprefix("http://")
        self.loses = loses
        self.answers = answers
        self.refuses = refuses
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        token = self.headers["Authorization"].removeprefix("Bearer ")
        if self.server.refuses(token, f"{self.path} {body.decode()}"):
            self.respond(401, b"refused")
            return
        if answer := self.server.answers(self.path):
            self.respond(*answer)
            return
        upstream = http.client.HTTPConnection(self.server.upstream)
        try:
            upstream.request(self.command, self.path, body, dict(self.headers))
            with upstream.getresponse() as response:
                reply = response.read()
            if not self.server.loses(self.path, reply):
                self.respond(response.status, reply)
        except ConnectionError:
            # A claim that is still waiting outlives its test's server. The client sees a hang-up.
            self.close_connection = True
        finally:
            upstream.close()

    def respond(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = forward

    def log_message(self, format, *args):
        """Keeps requests out of the tests' output."""
