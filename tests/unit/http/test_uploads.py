"""Requests that arrive slowly or never, and compressed ones, at a real server on the service's own event loop."""

import asyncio
import gzip
import zlib
from contextlib import asynccontextmanager

import pytest
import uvloop
from fastapi import FastAPI, Request
from hypothesis import given, settings
from hypothesis import strategies as st

from app.http.bodies import decompressed, read_body
from app.http.problems import explain_failures
from app.http.serving import serving
from app.http.uploads import LONGEST_HEADERS, Uploads
from app.kit.errors import BadRequest, TooLarge
from app.kit.ports import LOOPBACK, free_port
from tests.support.waiting import eventually

LIMIT = 50_000
GZIP = {"content-encoding": "gzip"}


def head(length, path="/"):
    return f"POST {path} HTTP/1.1\r\nHost: test\r\nContent-Length: {length}\r\n\r\n".encode()


@asynccontextmanager
async def server(**limits):
    """Yields a function that connects and sends."""
    application, port, writers = FastAPI(), free_port(), []
    explain_failures(application)

    @application.post("/")
    async def measure(request: Request, wait: bool = False) -> int:
        body = await read_body(request, LIMIT)
        if wait:
            await outlast_deadline(connect)
        return len(body)

    async def connect(sent):
        reader, writer = await asyncio.open_connection(LOOPBACK, port)
        writers.append(writer)
        writer.write(sent)
        return reader, writer

    async with serving(application, LOOPBACK, port, "PORT", Uploads(**limits)):
        try:
            yield connect
        finally:
            for writer in writers:
                writer.close()


async def outlast_deadline(connect):
    """A connection that says nothing is closed at its deadline, which is after that of any earlier one."""
    reader, _ = await connect(b"")
    await reader.read()


async def status(reader):
    return int((await reader.readuntil(b"\r\n\r\n")).split()[1])


@pytest.mark.parametrize(
    ("sent", "statuses"),
    [
        (b"", [408]),
        (b"POST / HTTP/1.1\r\nHost: te", [408]),
        (head(10) + b"12345", [408]),
        (head(LIMIT + 1), [413]),
        (head(0) + b"POST / HT", [200, 408]),
    ],
    ids=["nothing", "headers", "body", "a body that was refused", "the second request"],
)
def test_a_request_that_stalls_is_closed(sent, statuses):
    async def replies():
        async with server(seconds=0.5) as connect:
            reader, _ = await connect(sent)
            return await reader.read()

    assert [int(reply[:3]) for reply in uvloop.run(replies()).split(b"HTTP/1.1 ")[1:]] == statuses


async def test_a_trickle_does_not_put_off_the_deadline():
    async with server(seconds=1) as connect:
        reader, writer = await connect(head(LIMIT))
        ended = asyncio.ensure_future(asyncio.gather(reader.read(), return_exceptions=True))
        await eventually(lambda: ended.done() or writer.write(b"x"), "the connection to close")


async def test_the_deadline_covers_neither_a_slow_reply_nor_a_pause_between_requests():
    async with server(seconds=0.5) as connect:
        reader, writer = await connect(head(2, "/?wait=true") + b"12")
        assert (await status(reader), await reader.readexactly(1)) == (200, b"2")
        await outlast_deadline(connect)
        writer.write(head(0))
        assert await status(reader) == 200


async def test_stalled_uploads_give_way_to_one_that_arrives_whole():
    async with server(most_bytes=4 * LIMIT) as connect:
        stalled = [(await connect(head(LIMIT) + b"x" * (LIMIT - 1)))[0] for _ in range(20)]
        ends = [asyncio.ensure_future(asyncio.gather(each.read(), return_exceptions=True)) for each in stalled]
        await eventually(lambda: sum(end.done() for end in ends) >= 17, "all that is over the limit to be closed")
        reader, writer = await connect(head(LIMIT) + b"x" * (LIMIT - 1))
        await eventually(lambda: not writer.transport.get_write_buffer_size())
        writer.write(b"x")
        assert await status(reader) == 200


async def test_headers_without_end_are_cut_off():
    async with server() as connect:
        reader, _ = await connect(b"POST / HTTP/1.1\r\nX-Long: " + b"x" * (LONGEST_HEADERS - 24))
        assert await status(reader) == 431


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.binary(max_size=200), st.integers(1, 200), st.integers(1, 17))
def test_a_compressed_body_is_read_whole_and_within_the_limit_or_not_at_all(body, limit, cut):
    for headers, packed in [(GZIP, gzip.compress(body)), ({"content-encoding": "Deflate"}, zlib.compress(body))]:
        if len(body) > limit:
            with pytest.raises(TooLarge):
                decompressed(packed, headers, limit)
        else:
            assert decompressed(packed, headers, limit) == body
    for broken in (gzip.compress(body)[:-cut], gzip.compress(body) + b"more", b"plain"):
        with pytest.raises(BadRequest, match="whole gzip stream"):
            decompressed(broken, GZIP, 200)


def test_a_gzip_of_several_members_is_one_body_with_one_limit():
    packed = gzip.compress(b"one ") + gzip.compress(b"two")
    assert decompressed(packed, GZIP, 7) == b"one two"
    with pytest.raises(TooLarge):
        decompressed(packed, GZIP, 6)
    with pytest.raises(BadRequest):
        decompressed(gzip.compress(b"") * 10_000, GZIP, 7)


def test_another_compression_is_refused_and_a_misplaced_charset_is_not():
    assert decompressed(b"{}", {"content-encoding": "UTF-8"}, LIMIT) == b"{}"
    for coding in ("br", "gzip, gzip"):
        with pytest.raises(BadRequest, match="must be gzip or deflate"):
            decompressed(gzip.compress(b"{}"), {"content-encoding": coding}, LIMIT)
