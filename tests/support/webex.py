"""Webex, at the wire: the bot's identity, its registrations, and the messages that it may read."""

import hmac
import json
import uuid
from contextlib import asynccontextmanager

from fastapi import Depends, FastAPI, HTTPException, Request

from tests.support.serving import serve


class StandInWebex:
    token = "the-bot-token"
    bot_id = "the-bot"

    def __init__(self):
        self.url = None  # known once it is served
        self.down = False  # answer 503 to everything
        self.registrations = {}
        self.messages = {}

        self.app = FastAPI(dependencies=[Depends(self._admit)])
        self.app.get("/people/me")(self._me)
        self.app.get("/webhooks")(self._list)
        self.app.post("/webhooks")(self._register)
        self.app.delete("/webhooks/{registration_id}", status_code=204)(self._unregister)
        self.app.get("/messages/{message_id}")(self._message)

    @asynccontextmanager
    async def serving(self):
        async with serve(self.app) as self.url:
            yield self

    def register(self, **fields):
        registration = {"id": uuid.uuid4().hex, "status": "active"} | fields
        self.registrations[registration["id"]] = registration
        return registration

    def post(self, **fields):
        """Stores a message, and returns the body of the event that tells of it. Events leave the text out."""
        message = {"id": uuid.uuid4().hex, "personId": "a-person"} | fields
        self.messages[message["id"]] = message
        data = {name: value for name, value in message.items() if name not in ("text", "markdown")}
        return json.dumps({"resource": "messages", "event": "created", "data": data}).encode()

    async def _admit(self, request: Request):
        if self.down:
            raise HTTPException(503)
        if request.headers.get("Authorization") != f"Bearer {self.token}":
            raise HTTPException(401)

    async def _me(self):
        return {"id": self.bot_id}

    async def _list(self):
        return {"items": list(self.registrations.values())}

    async def _register(self, request: Request):
        return self.register(**await request.json())

    async def _unregister(self, registration_id: str):
        if not self.registrations.pop(registration_id, None):
            raise HTTPException(404)

    async def _message(self, message_id: str):
        if message_id not in self.messages:
            raise HTTPException(404)
        return self.messages[message_id]


def webex_headers(body, secret):
    return {
        "Content-Type": "application/json",
        "X-Spark-Signature": hmac.new(secret.encode(), body, "sha1").hexdigest(),
    }
