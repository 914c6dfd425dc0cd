"""A server that plays the replies of tests.support.agent at any path, and OpenAI's frames for it to play."""

import json
import uuid
from dataclasses import dataclass

from fastapi import FastAPI, Request
from starlette.datastructures import Headers

from app.agents.models.tool_names import name_at_host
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

    @property
    def posted(self):
        """Without the probes, which a worker may send at any time."""
        return [each for each in self.received if each.body]

    def script(self, path, *replies):
        self._scripts[path] = list(replies)

    async def _answer(self, request: Request):
        body = json.loads(await request.body() or "null")
        self.received.append(Received(request.url.path, request.headers, body, request.url.query))
        reply = _next_of(self._scripts.get(request.url.path, [refuses(404)]))
        return _Played(reply.pick(body) if isinstance(reply, Rounds) else reply)


END = b"data: [DONE]\n\n"


def data(value):
    return f"data: {json.dumps(value)}\n\n".encode()


def delta(finish_reason=None, **fields):
    return data({"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]})


def completes(*fragments, tokens=None):
    chunks = [delta(content=fragment) for fragment in fragments]
    return streams(delta(role="assistant"), *chunks, delta("stop"), counts(*tokens) if tokens else b"", END)


def counts(input_tokens, output_tokens, cached=0):
    usage = {"prompt_tokens": input_tokens, "completion_tokens": output_tokens}
    usage |= {"total_tokens": input_tokens + output_tokens, "prompt_tokens_details": {"cached_tokens": cached}}
    return data({"choices": [], "usage": usage})


def tool_call(tool, arguments, index=0, call_id=None):
    """The frame for one call. `tool` is `server.tool`, and `arguments` a value or the very text to send."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    function = {"name": name_at_host(tool), "arguments": text}
    call_id = call_id or f"call_{uuid.uuid4().hex[:8]}"
    return delta(tool_calls=[{"index": index, "id": call_id, "type": "function", "function": function}])


def calls_tools(*calls, saying="", tokens=(100, 10)):
    """A reply that makes these calls, each a pair of a tool and its arguments."""
    frames = [tool_call(tool, arguments, index) for index, (tool, arguments) in enumerate(calls)]
    return streams(delta(role="assistant", content=saying), *frames, delta("tool_calls"), counts(*tokens), END)


def too_long():
    return refuses(400, {"error": {"message": "The prompt is too long.", "code": "context_length_exceeded"}})


@dataclass
class Rounds:
    """A script that picks its reply by the model's replies since the last prompt, so a repeat gets the same."""

    replies: tuple

    def pick(self, body):
        roles = [message["role"] for message in body["messages"]]
        since_prompt = roles[len(roles) - roles[::-1].index("user") :]
        return self.replies[min(since_prompt.count("assistant"), len(self.replies) - 1)]


def rounds(*replies):
    return Rounds(replies)
