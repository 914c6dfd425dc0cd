"""Reading short JSON bodies from a server that may send anything."""

import asyncio
import json
from contextlib import aclosing, suppress
from typing import Any

import httpx

MAX_BODY_BYTES = 256 * 1024
REFUSAL_SECONDS = 5.0


def json_object(text: str | bytes | bytearray) -> dict[str, Any]:
    """The JSON object in `text`, or an empty one if it holds anything else."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


async def read_json(response: httpx.Response, limit: int = MAX_BODY_BYTES) -> dict[str, Any]:
    """The JSON object in a short body, or an empty one if the body is anything else or too long."""
    return json_object(await _read(response, limit))


async def read_refusal(response: httpx.Response) -> dict[str, Any]:
    """Reads an error's body and closes it. The status has decided the matter, so a slow or broken body is empty."""
    with suppress(httpx.HTTPError, TimeoutError):
        async with aclosing(response), asyncio.timeout(REFUSAL_SECONDS):
            return error_object((await _read(response, MAX_BODY_BYTES)).decode(errors="replace"))
    return {}


def error_object(text: str) -> dict[str, Any]:
    """An error as an object, though Gemini wraps it in an array and some servers send plain words."""
    text = text.strip()
    if text.startswith("["):
        match json_object(f'{{"errors": {text}}}'):
            case {"errors": [{"error": error}, *_]}:
                return {"error": error}
    return json_object(text) or ({"error": text} if text and not text.startswith(("<", "{")) else {})


async def _read(response: httpx.Response, limit: int) -> bytearray:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > limit:
            return bytearray()
    return body
