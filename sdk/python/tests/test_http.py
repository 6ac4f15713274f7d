"""The pool of connections, against a server that answers with given bytes."""

import asyncio

import pytest

from abide_sdk._http import Pool

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


def exchange(*responses, timeout=30):
    """Sends a request for each response. Returns what came of each, and the connections used."""
    remaining, handlers = list(responses), []

    async def answer(reader, writer):
        handlers.append(asyncio.current_task())
        while await reader.read(4096):
            response = remaining.pop(0)
            writer.write(response)
            if response.endswith(b"cut"):
                break
        writer.close()

    async def main():
        async with await asyncio.start_server(answer, "127.0.0.1") as server:
            pool = Pool(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
            results = []
            for _ in responses:
                try:
                    results.append(await pool.request("GET", "/", "token", b"", timeout))
                except ConnectionError as error:
                    results.append(str(error))
            pool.close()
            await asyncio.gather(*handlers)
            return results, len(handlers)

    return asyncio.run(main())


def test_one_connection_carries_each_form_of_response():
    chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n"
    empty = b"HTTP/1.1 204 No Content\r\n\r\n"
    hinted = b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK

    assert exchange(chunked, empty, hinted) == ([(200, b"ab"), (204, b""), (200, b"ok")], 1)


def test_a_connection_that_the_server_will_close_is_not_used_again():
    closing = OK.replace(b"OK\r\n", b"OK\r\nConnection: close\r\n")

    assert exchange(closing, OK) == ([(200, b"ok")] * 2, 2)


@pytest.mark.parametrize(
    ("response", "message"),
    [(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut", "closed"), (b"hello\r\n", "not HTTP")],
)
def test_a_broken_response_is_an_error_and_leaves_nothing_behind(response, message):
    [error, second], connections = exchange(response, OK)

    assert message in error
    assert (second, connections) == ((200, b"ok"), 2)


def test_silence_times_out():
    assert exchange(b"", timeout=0.2)[0] == ["nothing came for 0.2 s"]
