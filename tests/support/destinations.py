"""Where notifications go: Slack's incoming webhooks and a Standard Webhooks receiver at the wire, and real SMTP."""

import asyncio
import base64
import email
import email.policy
import json
from contextlib import asynccontextmanager

from aiosmtpd.smtp import SMTP
from fastapi import FastAPI, Request, Response
from standardwebhooks import Webhook

from tests.support.serving import serve

SIGNING_SECRET = "whsec_" + base64.b64encode(b"a key of thirty-two bytes, or so").decode()


class Inboxes:
    def __init__(self):
        self.slack, self.events, self.mail, self.refused = [], [], [], []
        self.redirecting = False  # the receiver then points to Slack's address
        self.settings = {}
        self.app = FastAPI()
        self.app.post("/slack")(self._take_slack_message)
        self.app.post("/events")(self._take_event)

    def events_of(self, task):
        return [event for event in self.events if event["data"]["task_id"] == task.id]

    async def _take_slack_message(self, request: Request):
        self.slack.append(await request.json())
        return Response("ok")

    async def _take_event(self, request: Request):
        event = Webhook(SIGNING_SECRET).verify(await request.body(), dict(request.headers))
        (self.refused if self.redirecting else self.events).append(event | {"id": request.headers["webhook-id"]})
        return Response(status_code=307, headers={"Location": "/slack"}) if self.redirecting else Response()

    async def handle_DATA(self, server, session, envelope):  # noqa: N802 (aiosmtpd's name)
        self.mail.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default)))
        return "250 OK"


@asynccontextmanager
async def open_inboxes():
    inboxes = Inboxes()
    smtp = await asyncio.get_running_loop().create_server(lambda: SMTP(inboxes, hostname="localhost"), "127.0.0.1", 0)
    async with smtp, serve(inboxes.app) as url:
        named = {
            "chat": {"type": "slack", "url": f"{url}/slack"},
            "pager": {"type": "webhook", "url": f"{url}/events", "secret": SIGNING_SECRET},
            "private": {"type": "slack", "url": f"{url}/slack", "owners": ["operator@example.com"]},
        }
        inboxes.settings = {
            "NOTIFY_DESTINATIONS": json.dumps(named),
            "NOTIFY_EMAIL_DOMAINS": "example.com",
            "SMTP_HOST": "127.0.0.1",
            "SMTP_PORT": str(smtp.sockets[0].getsockname()[1]),
            "SMTP_SECURITY": "none",
            "SMTP_FROM": "agents@example.com",
        }
        yield inboxes
