"""Server-sent events in bounded memory. A library would hold an oversized event whole, or give up the stream at it."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from app.agents.bodies import json_object
from app.agents.interface import CallError, Ending

MAX_EVENT_BYTES = 4 * 1024 * 1024  # kept of one event: enough to fill a transcript even if all of it is \u escapes
ENDLESS_EVENT_BYTES = 64 * 1024 * 1024  # read of one event before giving up on its end


@dataclass(frozen=True)
class ServerEvent:
    name: str
    data: str
    cut: bool = False  # `data` is only the beginning

    def json(self) -> dict[str, Any]:
        """The JSON object in `data`, as far as it was kept, or an empty one."""
        if not self.cut:
            return json_object(self.data)
        try:
            value = from_json(self.data, allow_partial="trailing-strings")
        except ValueError:
            return {}
        return value if isinstance(value, dict) else {}


class EventParser:
    def __init__(self, max_event_bytes: int = MAX_EVENT_BYTES) -> None:
        self._max_event_bytes = max_event_bytes
        self._frame = bytearray()
        self._frame_size = 0
        self._at_line_start = True
        self._after_carriage_return = False

    def feed(self, chunk: bytes) -> Iterator[ServerEvent]:
        """The events that this chunk completes."""
        rest = chunk.removeprefix(b"\n") if self._after_carriage_return else chunk
        self._after_carriage_return = chunk.endswith(b"\r")
        # Bytes split at CR and LF alone. Text would also split at U+2028, which JSON leaves unescaped.
        for piece in rest.splitlines(keepends=True):
            if self._at_line_start and piece[0] in b"\r\n":
                yield from self._end_frame()
                continue
            self._at_line_start = piece[-1] in b"\r\n"
            self._frame += piece[: self._max_event_bytes - len(self._frame)]
            self._frame_size += len(piece)
            if self._frame_size > ENDLESS_EVENT_BYTES:
                raise CallError(Ending.UNKNOWN, "The agent sent an event that did not end.")

    def _end_frame(self) -> Iterator[ServerEvent]:
        name, data, frame = b"", [], bytes(self._frame).removeprefix(BOM_UTF8)
        for line in frame.splitlines():
            field, _, value = line.partition(b":")
            if field == b"event":
                name = value.strip()
            elif field == b"data":
                data.append(value.removeprefix(b" "))
            elif field == b"error":  # not in the standard, but how llama.cpp has sent its errors
                name, data = field, [value]
            elif field.lstrip(b"[{ ") == b'"error"':  # nor is a bare error object
                name, data = b"error", [frame]
                break
        cut = self._frame_size > self._max_event_bytes
        self._frame, self._frame_size = bytearray(), 0
        if name or data:
            yield ServerEvent(name.decode(errors="replace"), b"\n".join(data).decode(errors="replace"), cut)
