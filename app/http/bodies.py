"""Reading request bodies within limits."""

import zlib
from collections.abc import Mapping
from contextlib import suppress

from fastapi import Request

from app.kit.bodies import too_large
from app.kit.errors import BadRequest

GZIP_OR_ZLIB = zlib.MAX_WBITS | 32  # told apart by their headers
MOST_GZIP_MEMBERS = 100  # each costs a copy of the rest of the body


async def read_body(request: Request, limit: int) -> bytes:
    return decompressed(await read_raw_body(request, limit), request.headers, limit)


async def read_raw_body(request: Request, limit: int) -> bytes:
    """Refuses as soon as the declared length, or what has really arrived, is over the limit."""
    declared = request.headers.get("content-length", "0")
    if not (declared.isascii() and declared.isdigit() and len(declared) < 20):
        raise BadRequest("Content-Length is not a whole number.")
    size, chunks = 0, []
    if int(declared) <= limit:
        async for chunk in request.stream():
            if (size := size + len(chunk)) > limit:
                break
            chunks.append(chunk)
        else:
            return b"".join(chunks)
    raise too_large(limit)


def decompressed(body: bytes, headers: Mapping[str, str], limit: int) -> bytes:
    """Never unpacks more than the limit. A `Content-Encoding` that is no compression, such as `utf-8`, is ignored."""
    codings = [each.strip() for each in headers.get("content-encoding", "").lower().split(",")]
    compressions = [each for each in codings if each in ("gzip", "x-gzip", "deflate", "br", "zstd", "compress")]
    if not (compressions and body):
        return body
    if compressions not in (["gzip"], ["x-gzip"], ["deflate"]):
        raise BadRequest("Content-Encoding must be gzip or deflate, or absent.")
    plain = b""
    with suppress(zlib.error):
        for _ in range(MOST_GZIP_MEMBERS):
            unpacker = zlib.decompressobj(GZIP_OR_ZLIB)
            if len(plain := plain + unpacker.decompress(body, limit + 1 - len(plain))) > limit:
                raise too_large(limit)
            if not unpacker.eof:
                break
            if not (body := unpacker.unused_data):
                return plain
    raise BadRequest(f"The body is not one whole {compressions[0]} stream, as Content-Encoding says.")
