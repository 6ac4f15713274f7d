"""Tokens that come from a function, and are renewed when the server refuses them."""

import asyncio
import base64
import hmac
import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from proxy import LossyProxy
from support import HANG, TOKEN, last_result

from abide_sdk import AsyncRuntime, Runtime, _tokens, errors, tool, types
from abide_sdk.testing import Call

SIGNING_KEY = "a-signing-key-that-only-these-tests-use"


@pytest.fixture(autouse=True)
def _signing_key(monkeypatch):
    monkeypatch.setenv("ABIDE_SIGNING_KEY", SIGNING_KEY)


class Issuer:
    """A token function. Its first tokens have the given lifetimes, and the rest last an hour."""

    def __init__(self, *lifetimes):
        self.issued = []
        self.renewed = threading.Event()
        self._lifetimes = itertools.chain(lifetimes, itertools.repeat(3600))

    def __call__(self):
        def encode(data):
            return base64.urlsafe_b64encode(data).rstrip(b"=")

        claims = {"scope": "read prompt work manage", "tenant": "acme"}
        claims |= {"sub": str(len(self.issued)), "exp": time.time() + next(self._lifetimes)}
        text = b".".join(encode(json.dumps(it).encode()) for it in ({"alg": "HS256"}, claims))
        signature = encode(hmac.digest(SIGNING_KEY.encode(), text, "sha256"))
        self.issued.append((text + b"." + signature).decode())
        if len(self.issued) > 1:
            self.renewed.set()
        return self.issued[-1]


def test_a_call_that_outlives_its_token_keeps_its_claim_and_its_result(serve):
    issuer, expired, runs = Issuer(), [], []
    beaten_again = threading.Event()

    def refuses(token, request):
        if "/heartbeat" in request and token not in expired:
            beaten_again.set()
        return token in expired

    @tool
    def refund() -> str:
        runs.append(None)
        # The first expiry meets a heartbeat, and the second the result.
        expired.append(issuer.issued[-1])
        assert issuer.renewed.wait(HANG)
        beaten_again.clear()
        assert beaten_again.wait(HANG)
        expired.append(issuer.issued[-1])
        return "Refunded"

    node, _ = serve(Call("refund"), last_result)
    with (
        LossyProxy(node.url, refuses=refuses) as proxy,
        Runtime.connect(proxy.url, issuer, tools=[refund], concurrency=1),
        Runtime.connect(node.url, TOKEN, tools=[refund], concurrency=0) as front,
    ):
        assert front.tenant("acme").session().run("Go").text == "Refunded"

    assert (len(runs), len(issuer.issued)) == (1, 3)


def test_streams_that_the_server_ends_at_expiry_go_on_with_no_gap(serve):
    node, _ = serve(lambda request: "Hello")
    issuer = Issuer(1)

    def two_turns(frames):
        events = []
        for frame in frames:
            events += [frame] if hasattr(frame, "seq") else []
            if sum(isinstance(it, types.EventTurnEnded1) for it in events) == 2:
                return events
        return None

    with (
        ThreadPoolExecutor() as threads,
        Runtime.connect(node.url, TOKEN) as front,
        Runtime.connect(node.url, issuer) as reader,
    ):
        session = front.tenant("acme").session("s1")
        session.run("One", id="one")
        notices = threads.submit(list, itertools.islice(reader.feed(), 2))
        events = threads.submit(two_turns, reader.session("s1").events())
        assert issuer.renewed.wait(HANG)
        session.run("Two", id="two")

        assert [it.prompt for it in notices.result(HANG)] == ["one", "two"]
        assert events.result(HANG) == list(session.log())
    assert len(issuer.issued) == 2


@pytest.mark.parametrize("is_renewed_by_others", [False, True])
def test_a_quiet_feed_outlives_any_number_of_tokens(serve, is_renewed_by_others):
    notice = {"id": "1", "type": "later", "session": "s", "root": "s", "tenant": None, "time": 0}
    bodies = [f"data: {json.dumps(notice)}\n\n".encode(), b"", b"", b""]
    issuer, expired = Issuer(), []

    def answers(path):
        if not path.startswith("/v1/feed"):
            return None
        expired.append(issuer.issued[-1])
        if is_renewed_by_others:
            runtime.requests()
        return 200, bodies.pop()

    node, _ = serve()
    with (
        LossyProxy(node.url, refuses=lambda token, _: token in expired, answers=answers) as proxy,
        # That is time for one retry, and not for two in a row.
        Runtime.connect(proxy.url, issuer, retry_for=0.001) as runtime,
    ):
        assert next(runtime.feed()).id == "1"


@pytest.mark.parametrize("wait", ["wait=30", '"waitMs":30000'])
def test_tokens_may_be_shorter_than_a_wait(serve, wait):
    expiries, all_expired = [], threading.Event()

    def refuses(token, request):
        if wait not in request or all_expired.is_set():
            return False
        expiries.append(token)
        if len(expiries) == 3:
            all_expired.set()
        return True

    def reply(request):
        assert all_expired.wait(HANG)
        return Call("ping")

    @tool
    def ping() -> str:
        return "pong"

    node, _ = serve(reply, last_result)
    with (
        LossyProxy(node.url, refuses=refuses) as proxy,
        Runtime.connect(proxy.url, Issuer(), tools=[ping]) as runtime,
    ):
        assert runtime.session().run("Go").text == "pong"


def test_requests_that_are_refused_together_share_one_renewal(serve):
    node, _ = serve()
    issuer, together = Issuer(), threading.Barrier(10)

    def refuses(token, request):
        return token == issuer.issued[0] and together.wait(HANG) >= 0

    async def main(url):
        async with AsyncRuntime.connect(url, issuer) as runtime:
            assert issuer.issued == []
            return await asyncio.gather(*(runtime.requests() for _ in range(10)))

    with LossyProxy(node.url, refuses=refuses) as proxy:
        assert asyncio.run(main(proxy.url)) == [[]] * 10
    assert len(issuer.issued) == 2


def test_a_request_that_is_never_retried_is_repeated_with_a_new_token(serve):
    node, _ = serve()
    with (
        Runtime.connect(node.url, TOKEN) as front,
        Runtime.connect(node.url, Issuer(-1), retry_for=0) as runtime,
    ):
        front.tenant("acme").session("s1").open()

        assert runtime.session("s1").fork("s2").id == "s2"


@pytest.mark.parametrize("use", [Runtime.requests, lambda runtime: next(runtime.feed())])
def test_a_second_refusal_is_the_error(serve, use):
    node, _ = serve()
    issuer = Issuer(-1, -1)
    with Runtime.connect(node.url, issuer) as runtime:
        with pytest.raises(errors.AccessError, match="expired"):
            use(runtime)

        assert len(issuer.issued) == 2
        assert runtime.requests() == []


def test_a_missing_scope_renews_nothing(serve):
    node, _ = serve()
    issuer = Issuer()
    with Runtime.connect(node.url, issuer) as runtime, pytest.raises(errors.ForbiddenError):
        runtime.approve("req_1")

    assert len(issuer.issued) == 1


def test_a_function_that_fails_counts_as_an_outage(serve):
    node, _ = serve()
    replies = [TOKEN, "a\nb", None]
    with Runtime.connect(node.url, replies.pop) as runtime:
        assert runtime.requests() == []

    with (
        Runtime.connect(node.url, replies.pop, retry_for=0) as runtime,
        pytest.raises(errors.UnreachableError, match="token function failed") as raised,
    ):
        runtime.requests()
    assert isinstance(raised.value.__cause__, IndexError)


def test_a_function_that_hangs_is_called_again(serve, monkeypatch):
    monkeypatch.setattr(_tokens, "FUNCTION_TIMEOUT", 0.2)
    node, _ = serve()
    calls, finish = itertools.count(), threading.Event()

    def token():
        if next(calls) == 0:
            finish.wait()
        return TOKEN

    with Runtime.connect(node.url, token) as runtime:
        assert runtime.requests() == []
    finish.set()


def test_an_async_function_is_refused():
    async def token():
        return TOKEN

    with pytest.raises(TypeError, match="async"):
        AsyncRuntime.connect("http://127.0.0.1:1", token)
