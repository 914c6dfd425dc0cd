"""Dynamic Agents and Keycloak's token exchange, at the wire.

    agent = StandInAgent()
    agent.script("reviewer", at_capacity(), says("Looks fine."))
    async with serve(agent.app) as url:  # the token URL is f"{url}/token"
        ...

A reply is an async function of a `Wire`. The functions at the end of this file build the usual ones.
"""

import asyncio
import itertools
import json
import math
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import parse_qsl

import jwt
from fastapi import FastAPI, HTTPException, Request, Response
from starlette.datastructures import Headers

SIGNING_KEY = "the stand-in signs and reads its own tokens"


@dataclass
class Call:
    """One request to start or resume a turn, whether or not it was refused."""

    body: dict
    headers: Headers
    opened: int  # `opened` and `closed` are places in the order of events, not times
    closed: float = math.inf

    @property
    def agent_id(self):
        return self.body["agent_id"]

    @property
    def message(self):
        return self.body["message"]

    @property
    def claims(self):
        """Of the token that came with the call."""
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        return jwt.decode(token, SIGNING_KEY, algorithms=["HS256"]) if token else {}

    @property
    def subject(self):
        """Whose token came with the call, or None."""
        return self.claims.get("sub")

    @property
    def open(self):
        """True until the reply ends or the client disconnects."""
        return self.closed == math.inf


@dataclass
class ByMessage:
    """In a script, picks the reply by the call's message. Calls that are made side by side arrive in any order."""

    pick: Callable


class Wire:
    """The server's side of one response."""

    def __init__(self, send):
        self._send = send
        self._started = False

    async def start(self, status=200, content_type="text/event-stream", headers=None):
        self._started = True
        named = {"content-type": content_type, **(headers or {})}
        headers = [(name.lower().encode(), value.encode()) for name, value in named.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, *chunks):
        if not self._started:
            await self.start()
        for chunk in chunks:
            await self._send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def end(self):
        await self._send({"type": "http.response.body"})


class _Played(Response):
    """Plays a reply until it ends or the client goes away, as Dynamic Agents does with a turn."""

    def __init__(self, reply, on_close=lambda: None):
        super().__init__()
        self._reply = reply
        self._on_close = on_close

    async def __call__(self, scope, receive, send):
        async with asyncio.TaskGroup() as group:
            playing = group.create_task(self._play(Wire(send)))
            leaving = group.create_task(receive())  # the request has been read, so only a disconnect can follow
            playing.add_done_callback(lambda _: leaving.cancel())
            leaving.add_done_callback(lambda _: playing.cancel())

    async def _play(self, wire):
        try:
            await self._reply(wire)
        finally:
            self._on_close()


class StandInAgent:
    def __init__(self):
        self.calls = []  # a `Call` for each start
        self.resumes = []  # a `Call` for each resume
        self.cancels = []  # the body of each cancel
        self.exchanges = []  # the form of each token exchange
        self.missing = set()  # agent ids that a probe does not find
        self.disabled = set()  # agent ids that a probe finds switched off
        self._scripts = {}
        self._exchange_script = [None]
        self._order = itertools.count()

        self.app = FastAPI()
        self.app.post("/api/v1/chat/stream/start")(self._start)
        self.app.post("/api/v1/chat/stream/resume")(self._resume)
        self.app.post("/api/v1/chat/stream/cancel")(self._cancel)
        self.app.get("/api/v1/agents/{agent_id}/probe")(self._probe)
        self.app.post("/token")(self._exchange)

    def script(self, agent_id, *replies):
        """Answer this agent's starts and resumes with `replies` in turn. The last one repeats."""
        self._scripts[agent_id] = list(replies)

    def script_exchanges(self, *replies):
        """The same for token exchanges. None stands for the usual reply, a token for the requested subject."""
        self._exchange_script = list(replies)

    def calls_to(self, agent_id):
        return [call for call in self.calls if call.agent_id == agent_id]

    def peak(self, agent_ids):
        """The most calls that were open at once among these agents."""
        wanted = set(agent_ids)
        calls = [call for call in self.calls + self.resumes if call.agent_id in wanted]
        changes = sorted([(call.opened, 1) for call in calls] + [(call.closed, -1) for call in calls])
        return max(itertools.accumulate(change for _, change in changes), default=0)

    async def _start(self, request: Request):
        return await self._turn(request, self.calls)

    async def _resume(self, request: Request):
        return await self._turn(request, self.resumes)

    async def _turn(self, request, record):
        call = Call(await request.json(), request.headers, opened=next(self._order))
        record.append(call)

        def close():
            call.closed = next(self._order)

        reply = _next_of(self._scripts.get(call.agent_id, [says("All good.")]))
        return _Played(reply.pick(call.message) if isinstance(reply, ByMessage) else reply, close)

    async def _cancel(self, request: Request):
        body = await request.json()
        self.cancels.append(body)
        return {"success": True, "cancelled": True, **body}

    async def _probe(self, agent_id: str):
        if agent_id in self.missing:
            raise HTTPException(404, "No such agent")
        return {"id": agent_id, "name": "Stand-in", "enabled": agent_id not in self.disabled}

    async def _exchange(self, request: Request):
        form = dict(parse_qsl((await request.body()).decode(), keep_blank_values=True))
        self.exchanges.append(form)
        return _Played(_next_of(self._exchange_script) or grants(form["requested_subject"], scope=form.get("scope")))


def _next_of(script):
    return script.pop(0) if len(script) > 1 else script[0]


# Frames


def frame(event, **data):
    return f"event: {event}\ndata: {json.dumps(data)}\n\n".encode()


def content(text, namespace=()):
    return frame("content", text=text, namespace=namespace)


def tool_start(name, call_id, args=None, namespace=()):
    return frame("tool_start", tool_name=name, tool_call_id=call_id, args=args or {}, namespace=namespace)


def tool_end(call_id, namespace=(), **result_or_error):
    return frame("tool_end", tool_call_id=call_id, namespace=namespace, **result_or_error)


DONE = frame("done")


# Replies


def streams(*frames):
    """Send these bytes, then close cleanly. A finished turn ends with `DONE`."""

    async def reply(wire):
        await wire.write(*frames)
        await wire.end()

    return reply


def says(text):
    return streams(content(text), DONE)


def fails(error, after=""):
    """Say `after`, then report an error."""
    return streams(*([content(after)] if after else []), frame("error", error=error))


def at_capacity():
    return fails("This server is at capacity.")


def breaks(after="Working. "):
    """Say `after`, then drop the connection."""

    async def reply(wire):
        await wire.write(content(after))

    return reply


def held(gate, then=None, first="Working. "):
    """Say `first`, wait for the event `gate`, and go on with the reply `then` (by default, say "All good.").

    With `first=None` nothing is sent before the wait, not even a status, so `then` can be a refusal.
    """

    async def reply(wire):
        if first is not None:
            await wire.write(content(first))
        await gate.wait()
        await (then or says("All good."))(wire)

    return reply


def endless(chunk, status=200, content_type="text/event-stream"):
    """Repeat `chunk` until the client goes away."""

    async def reply(wire):
        await wire.start(status, content_type)
        while True:
            await wire.write(chunk)
            await asyncio.sleep(0)

    return reply


def responds(status, body, content_type="application/json", headers=None):
    """A whole response: bytes as they are, anything else as JSON."""

    async def reply(wire):
        await wire.start(status, content_type, headers)
        await streams(body if isinstance(body, bytes) else json.dumps(body).encode())(wire)

    return reply


def refuses(status, body=None, retry_after=None):
    headers = None if retry_after is None else {"Retry-After": str(retry_after)}
    return responds(status, {"detail": "Refused"} if body is None else body, headers=headers)


def revoked(code="agent#use"):
    detail = {"success": False, "error": "Denied", "code": code, "reason": "pdp_denied", "action": "contact_admin"}
    return refuses(403, {"detail": detail})


def grants(subject, expires_in=300, **claims):
    """Keycloak's reply, with a token that differs from every other."""
    token = jwt.encode({"sub": subject, "jti": str(uuid.uuid4()), **claims}, SIGNING_KEY)
    return responds(200, {"access_token": token, "expires_in": expires_in, "token_type": "Bearer"})
