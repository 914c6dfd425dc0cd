"""Bytes that are compressed in MongoDB. It rewrites a document whole for most updates, and payloads shrink well."""

import zlib
from typing import Annotated, Any

from bson import Binary
from pydantic import BeforeValidator, PlainSerializer

ZLIB = 0x80  # a BSON subtype of our own, by which stored bytes are told from those that have just arrived


def _unpack(value: object) -> object:
    try:
        return zlib.decompress(value) if isinstance(value, Binary) and value.subtype == ZLIB else value
    except zlib.error as error:
        raise ValueError("is damaged") from error


def _pack(value: bytes) -> Any:
    return Binary(zlib.compress(value, level=1), ZLIB)


PackedBytes = Annotated[bytes, BeforeValidator(_unpack), PlainSerializer(_pack)]
