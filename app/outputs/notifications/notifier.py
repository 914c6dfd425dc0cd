"""Sending what is in the outbox. Every worker does, in the background."""

import asyncio
import json
import time
from dataclasses import dataclass
from datetime import timedelta

import aiosmtplib
import httpx
import structlog

from app.kit.clock import now
from app.kit.concurrency.background import Background
from app.kit.links import Links
from app.kit.settings import Settings, reveal
from app.outputs.notifications.destinations import Destinations, EmailDestination, SlackDestination, WebhookDestination
from app.outputs.notifications.formats import for_email, for_webhook
from app.outputs.notifications.notices import Link, Notice
from app.outputs.notifications.outbox import Notification, Outbox
from app.outputs.notifications.slack import for_slack
from app.senders.providers import STANDARD

log = structlog.get_logger()

POLL_SECONDS = 1
AT_ONCE = 20
SEND_SECONDS = 15
LEASE = timedelta(seconds=2 * SEND_SECONDS)
LONGEST_BACKOFF = timedelta(minutes=15)
GIVE_UP_AFTER = timedelta(days=1)


class Undelivered(Exception):
    """The text is ours, so it may be logged."""


@dataclass(frozen=True)
class Notifier:
    outbox: Outbox
    destinations: Destinations
    http: httpx.AsyncClient
    settings: Settings
    background: Background

    def start(self) -> None:
        if self.destinations.exist:
            self.background.repeat(self._send_due, POLL_SECONDS)

    async def _send_due(self) -> None:
        for notification in await self.outbox.lease(LEASE, AT_ONCE):
            self.background.start(self._deliver(notification))  # so that a slow destination delays no other

    async def _deliver(self, notification: Notification) -> None:
        try:
            async with asyncio.timeout(SEND_SECONDS):
                await self._send(notification)
        except Undelivered as error:
            await self._failed(notification, str(error))
        except Exception as error:  # its text can hold a secret URL
            await self._failed(notification, type(error).__name__)
        else:
            await self.outbox.close(notification)

    async def _failed(self, notification: Notification, problem: str) -> None:
        facts = {"notification_id": notification.id, "task_id": notification.task_id, "problem": problem}
        if now() - notification.queued_at > GIVE_UP_AFTER:
            log.error("notification_abandoned", **facts)
            await self.outbox.close(notification, problem)
        else:
            log.warning("notification_failed", **facts)
            backoff = timedelta(seconds=self.settings.retry_backoff_seconds) * (1 << min(notification.tries - 1, 16))
            await self.outbox.postpone(notification, now() + min(backoff, LONGEST_BACKOFF), problem)

    async def _send(self, notification: Notification) -> None:
        if not (destination := await self.destinations.find(notification.to, notification.owner_id)):
            raise Undelivered("destination not allowed")
        notice = Notice(**notification.notice)
        notice = notice.link_only() if destination.link_only else notice
        link = notice.link(Links(self.settings.public_url))
        match destination:
            case SlackDestination(url=url):
                await self._post(url, json.dumps(for_slack(notice, link)).encode(), {})
            case WebhookDestination(url=url, secret=secret):
                body = json.dumps(for_webhook(notice, link)).encode()
                signed = STANDARD.sign(body, secret.get_secret_value(), now=time.time(), delivery_id=notification.id)
                await self._post(url, body, signed)
            case EmailDestination(address=address):
                await self._mail(notice, link, notification.id, address)

    async def _post(self, url: str, body: bytes, headers: dict[str, str]) -> None:
        """As a stream, so that the reply's body is never read."""
        headers = headers | {"Content-Type": "application/json"}
        request = self.http.stream("POST", url, content=body, headers=headers, follow_redirects=False, timeout=None)
        async with request as reply:
            if not reply.is_success:
                raise Undelivered(f"HTTP {reply.status_code}")

    async def _mail(self, notice: Notice, link: Link | None, message_id: str, address: str) -> None:
        settings = self.settings
        await aiosmtplib.send(
            for_email(notice, link, message_id, settings.smtp_from or "", address),
            hostname=settings.smtp_host,
            port=settings.smtp_port,
            username=settings.smtp_username,
            password=reveal(settings.smtp_password),
            use_tls=settings.smtp_security == "tls",
            start_tls=settings.smtp_security == "starttls",
        )
