"""Bounds on requests that are still arriving, which uvicorn would wait for without end."""

import asyncio
import json
from dataclasses import dataclass
from http import HTTPStatus
from time import monotonic
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

UPLOAD_SECONDS = 30
MOST_BYTES = 64 * 2**20
LONGEST_HEADERS = 512 * 2**10


@dataclass
class _Upload:
    began: float
    deadline: asyncio.TimerHandle
    size: int = 0


class Uploads:
    """Those of one port. A request that comes in one piece, as most do, never gets here."""

    def __init__(self, seconds: float = UPLOAD_SECONDS, most_bytes: int = MOST_BYTES) -> None:
        self._seconds = seconds
        self._most_bytes = most_bytes
        self._open: dict[BoundedProtocol, _Upload] = {}
        self._size = 0

    def grow(self, connection: "BoundedProtocol", size: int) -> int:
        """Starts the clock if the request is new. Returns its size so far."""
        if not (upload := self._open.get(connection)):
            late = HTTPStatus.REQUEST_TIMEOUT, f"The request did not arrive whole within {self._seconds:g} s."
            deadline = connection.loop.call_later(self._seconds, connection.refuse, *late)
            upload = self._open[connection] = _Upload(monotonic(), deadline)
        upload.size += size
        self._size += size
        if self._size > self._most_bytes:
            self._make_room()
        return upload.size

    def end(self, connection: "BoundedProtocol") -> None:
        if upload := self._open.pop(connection, None):
            upload.deadline.cancel()
            self._size -= upload.size

    def _make_room(self) -> None:
        """Those that have held the most for the longest go. Refusing the newest would let them lock everyone out."""
        moment = monotonic()
        held = {connection: upload.size * (moment - upload.began) for connection, upload in self._open.items()}
        for connection in sorted(held, key=held.__getitem__, reverse=True):
            if self._size <= self._most_bytes * 3 // 4:  # more than enough, so that this sort is rare
                return
            connection.refuse(HTTPStatus.SERVICE_UNAVAILABLE, "Too many uploads are under way. Try again shortly.")


class BoundedProtocol(HttpToolsProtocol):
    def __init__(self, uploads: Uploads, **options: Any) -> None:
        super().__init__(**options)
        self._uploads = uploads
        self._in_body = False
        self._complete = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._uploads.grow(self, 0)

    def connection_lost(self, exc: Exception | None) -> None:
        self._uploads.end(self)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._complete = False
        super().data_received(data)
        if self._complete or self.transport.is_closing():
            return
        discarded = self._in_body and self.cycle.response_complete  # as the rest of a body that was too large is
        if self._uploads.grow(self, 0 if discarded else len(data)) > LONGEST_HEADERS and not self._in_body:
            self.refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, f"The headers are over {LONGEST_HEADERS} bytes.")

    def on_message_begin(self) -> None:
        self._complete = False
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self._in_body = True

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._in_body, self._complete = False, True
        self._uploads.end(self)

    def refuse(self, status: HTTPStatus, detail: str) -> None:
        """Closes the connection, and says why unless that would break into another reply."""
        self._uploads.end(self)
        if self._can_answer() and not self.transport.is_closing():
            body = json.dumps({"detail": detail})
            head = f"HTTP/1.1 {status.value} {status.phrase}\r\nconnection: close\r\ncontent-type: application/json"
            self.transport.write(f"{head}\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())
        self.transport.abort()  # `close` would wait for a peer that does not read

    def _can_answer(self) -> bool:
        if self._in_body:
            return not (self.cycle.response_started or self.pipeline)
        return self.cycle is None or self.cycle.response_complete
