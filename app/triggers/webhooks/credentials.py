"""What a sender must prove: the task's secret, a secret that the operator named, or that it is an OAuth client."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import httpx

from app.definitions.tasks.models import Task
from app.definitions.tasks.triggers import SealedWebhookTrigger, WebhookTrigger
from app.kit.clock import now
from app.kit.errors import BadRequest, Forbidden, Unauthorized
from app.kit.identity.authenticators import bearer
from app.kit.identity.oidc import OidcVerifier
from app.kit.secrets.vault import Vault
from app.kit.settings import NamedSecret, Settings, reveal
from app.senders.delivery import Delivery
from app.senders.providers import AGENTFLEET
from app.triggers.webhooks.endpoints import Endpoint

CLIENT_CLAIMS = ("client_id", "azp", "appid", "cid")  # RFC 9068's, OpenID Connect's, Entra ID's and Okta's


@dataclass(frozen=True)
class Credentials:
    vault: Vault
    shared_secret: str | None
    named_secrets: Mapping[str, NamedSecret]
    issuer: OidcVerifier | None

    @classmethod
    def of(cls, settings: Settings, vault: Vault, http: httpx.AsyncClient) -> Self:
        url, audience = settings.oidc_issuer, settings.oidc_audience
        issuer = OidcVerifier(http, issuer=url, audience=audience) if url and audience else None
        return cls(vault, reveal(settings.webhook_secret), settings.webhook_named_secrets or {}, issuer)

    def check(self, task: Task) -> None:
        """At save: refuses a way of authenticating that this task cannot use."""
        trigger = task.trigger
        if not isinstance(trigger, WebhookTrigger) or trigger.uses_own_secret:
            return
        if trigger.provider != AGENTFLEET.name or (trigger.secret_name and trigger.client_id):
            raise BadRequest("trigger: secret_name and client_id are for the provider agentfleet, and one at a time.")
        if trigger.client_id and not self.issuer:
            raise BadRequest("trigger.client_id: tokens cannot be verified, because OIDC_ISSUER is not set.")
        if trigger.secret_name and not self._granted(trigger.secret_name, task):
            raise Forbidden("trigger.secret_name: WEBHOOK_NAMED_SECRETS grants the owner no secret of this name.")

    async def verify(self, endpoint: Endpoint, delivery: Delivery) -> str | None:
        """As `Provider.verify`."""
        task, trigger = endpoint.task, endpoint.trigger

        def against(*secrets: str) -> str | None:
            return endpoint.provider.verify(delivery, secrets, delivery.received_at)

        if trigger.client_id:
            await self._verify_client(trigger.client_id, delivery)
            return None
        if trigger.secret_name:
            if not (secrets := self._granted(trigger.secret_name, task)):
                raise Unauthorized("The trigger's named secret is not granted to the task's owner.")
            return against(*secrets)
        current = await self._own_secret(task.id, trigger)
        try:
            return against(current)
        except Unauthorized:
            if not (trigger.previous_secret_expires_at and now() < trigger.previous_secret_expires_at):
                raise
        return against(await self.vault.open(task.id, trigger.previous_secret_envelope))

    async def fetch_secret(self, endpoint: Endpoint) -> None:
        """Raises `Unavailable` if no delivery to the task can be verified for now, whoever sent it."""
        if endpoint.trigger.uses_own_secret and endpoint.trigger.secret_envelope is not None:
            await self.vault.open(endpoint.task.id, endpoint.trigger.secret_envelope)

    def unsealed_secret(self, trigger: SealedWebhookTrigger) -> str | None:
        """What a task from CAIPE that has no envelope is verified with."""
        return reveal(trigger.secret) or self.shared_secret

    async def _own_secret(self, task_id: str, trigger: SealedWebhookTrigger) -> str:
        if trigger.secret_envelope is not None:
            return await self.vault.open(task_id, trigger.secret_envelope)
        if secret := self.unsealed_secret(trigger):
            return secret
        raise Unauthorized("The task has no secret to verify deliveries with. Save it again to get one.")

    def _granted(self, name: str, task: Task) -> list[str]:
        named = self.named_secrets.get(name)
        if not (named and task.owner_id and task.owner_id.lower() in map(str.lower, named.owners)):
            return []
        return [secret.get_secret_value() for secret in (named.secret, named.previous) if secret]

    async def _verify_client(self, client_id: str, delivery: Delivery) -> None:
        token = bearer(delivery.headers)
        if not self.issuer:
            raise Unauthorized("The bearer token cannot be verified, because OIDC_ISSUER is not set.")
        claims = await self.issuer.claims(token)
        if next((claims[name] for name in CLIENT_CLAIMS if name in claims), None) != client_id:
            raise Unauthorized("The bearer token was issued to another client than the trigger's.")
