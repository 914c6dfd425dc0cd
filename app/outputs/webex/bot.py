"""The bot's calls to Webex."""

import asyncio
import hmac
from typing import Any
from urllib.parse import quote

import httpx

from app.agents.bodies import json_object
from app.kit.errors import BadGateway
from app.kit.settings import Settings, reveal

REGISTRATION_NAME = "caipe-autonomous-inbound"
EVENTS_PATH = "/api/v1/hooks/webex/events"
PASSES_PER_CHECK = 6  # of the reconciler


class WebexBot:
    def __init__(self, http: httpx.AsyncClient, token: str, settings: Settings) -> None:
        self._http = http
        self._token = token
        self._base = settings.webex_api_base.rstrip("/")
        self._timeout = settings.webex_http_timeout_seconds
        self._target = (settings.webex_bot_public_url or "").rstrip("/") + EVENTS_PATH
        self._check_seconds = PASSES_PER_CHECK * settings.reconcile_interval_seconds
        self.person_id: str | None = None
        # Unsigned events are never accepted. With no secret configured, every replica derives the same one.
        derived = hmac.new(token.encode(), b"webhook", "sha256").hexdigest()
        self.secret = reveal(settings.webex_webhook_secret) or derived

    async def stay_registered(self) -> None:
        """Until Webex fails. It disables a webhook whose deliveries keep failing, as they do while we are down."""
        self.person_id = self.person_id or (await self._call("GET", "/people/me"))["id"]
        while True:
            await self._register()
            await asyncio.sleep(self._check_seconds)

    async def message(self, message_id: str) -> dict[str, Any]:
        return await self._call("GET", f"/messages/{quote(message_id, safe='', errors='replace')}")

    async def _register(self) -> None:
        registrations = await self._registrations()
        if not any(map(self._is_current, registrations)):
            fields = {"name": REGISTRATION_NAME, "targetUrl": self._target, "resource": "messages", "event": "created"}
            await self._call("POST", "/webhooks", fields | {"secret": self.secret})
            registrations = await self._registrations()
        # Replicas that start together may each have registered, and they agree on which to keep.
        keep = min((each["id"] for each in registrations if self._is_current(each)), default=None)
        for each in registrations:
            if each["id"] != keep:
                await self._call("DELETE", f"/webhooks/{quote(each['id'], safe='')}")

    async def _registrations(self) -> list[dict[str, Any]]:
        listed = await self._call("GET", "/webhooks")
        return [each for each in listed["items"] if each.get("name") == REGISTRATION_NAME]

    def _is_current(self, registration: dict[str, Any]) -> bool:
        active = registration.get("status", "active") == "active"
        return active and (registration.get("targetUrl"), registration.get("secret")) == (self._target, self.secret)

    async def _call(self, method: str, path: str, body: dict[str, str] | None = None) -> dict[str, Any]:
        headers = {"Authorization": f"Bearer {self._token}"}
        try:
            reply = await self._http.request(
                method, self._base + path, json=body, headers=headers, timeout=self._timeout
            )
        except httpx.HTTPError as error:
            raise BadGateway(f"Webex could not be reached ({type(error).__name__}).") from None
        if not reply.is_success and (method, reply.status_code) != ("DELETE", 404):
            raise BadGateway(f"Webex answered {reply.status_code}.")
        return json_object(reply.content)
