"""A server that plays the replies of tests.support.agent at any path, and OpenAI's frames for it to play."""

import json
from dataclasses import dataclass

from fastapi import FastAPI, Request
from starlette.datastructures import Headers

from tests.support.agent import _next_of, _Played, refuses, streams


@dataclass
class Received:
    path: str
    headers: Headers
    body: dict | None
    query: str


class Scripted:
    def __init__(self):
        self.url = None
        self.received = []
        self._scripts = {}
        self.app = FastAPI()
        self.app.api_route("/{path:path}", methods=["GET", "POST"])(self._answer)

    def script(self, path, *replies):
        self._scripts[path] = list(replies)

    async def _answer(self, request: Request):
        body = json.loads(await request.body() or "null")
        self.received.append(Received(request.url.path, request.headers, body, request.url.query))
        return _Played(_next_of(self._scripts.get(request.url.path, [refuses(404)])))


END = b"data: [DONE]\n\n"


def data(value):
    return f"data: {json.dumps(value)}\n\n".encode()


def delta(finish_reason=None, **fields):
    return data({"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]})


def completes(*fragments):
    chunks = [delta(content=fragment) for fragment in fragments]
    return streams(delta(role="assistant"), *chunks, delta("stop"), END)
