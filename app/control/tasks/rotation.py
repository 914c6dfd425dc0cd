"""Replacing a task's secret without refusing a sender that still has the old one."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field, SecretStr

from app.control.tasks.secrets import OVERLAP_SECONDS, WebhookSecrets
from app.control.tasks.writing import TaskWriter
from app.definitions.tasks.models import Task
from app.definitions.tasks.triggers import SealedWebhookTrigger
from app.kit.errors import BadRequest, Conflict, concerning
from app.kit.etags import Precondition
from app.kit.idempotency import KeyedRequest
from app.kit.identity.caller import Caller
from app.kit.secrets.vault import Vault
from app.kit.settings import reveal
from app.senders.provider import Provider

MADE_BY = "requestId"  # in an envelope, so that it is written and replaced in one step with the secret


class RotationRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt overlap of 0 would leave a leaked secret valid

    overlap_seconds: int = Field(OVERLAP_SECONDS, ge=0, le=30 * 86400, description="How long the old secret works.")
    secret: SecretStr | None = Field(None, min_length=1, max_length=4096, description="If the sender makes its own.")


class Rotated(BaseModel):
    secret: str | None = Field(description="Shown only now, and only if the service made it.")
    previous_secret_expires_at: datetime | None


@dataclass(frozen=True)
class Rotation:
    writer: TaskWriter
    secrets: WebhookSecrets
    vault: Vault
    providers: Mapping[str, Provider]

    async def rotate(
        self, task_id: str, request: RotationRequest, caller: Caller, keyed: KeyedRequest | None, expected: Precondition
    ) -> Rotated:
        rotated = Rotated(secret=None, previous_secret_expires_at=None)

        async def change(task: Task) -> Task:
            caller.require_access(task.owner_id)
            trigger = task.trigger
            if not (isinstance(trigger, SealedWebhookTrigger) and trigger.uses_own_secret):
                raise Conflict("Only a webhook task with a secret of its own has one to rotate.")
            if keyed and _made_by(keyed, trigger.secret_envelope):
                # Another rotation would push the secret that the sender still uses out of the overlap.
                if not request.secret:
                    rotated.secret = await self.vault.open(task.id, trigger.secret_envelope)
                rotated.previous_secret_expires_at = trigger.previous_secret_expires_at
                return task
            if keyed and (keyed.answered or _made_by(keyed, trigger.previous_secret_envelope)):
                raise Conflict("This rotation was carried out before, and the secret has been replaced again since.")
            expected.require(task.etag)
            if not (secret := reveal(request.secret)):
                secret = rotated.secret = self._new_secret(trigger)
            elif provider := self.providers.get(trigger.provider):
                with concerning("secret"):
                    provider.check_secret(secret)
            marks = {MADE_BY: keyed.id} if keyed else {}
            trigger = await self.secrets.rotated(task.id, trigger, secret, request.overlap_seconds, marks)
            rotated.previous_secret_expires_at = trigger.previous_secret_expires_at
            return task.model_copy(update={"trigger": trigger})

        await self.writer.edit(task_id, change, caller, "rotate_secret")
        return rotated

    def _new_secret(self, trigger: SealedWebhookTrigger) -> str:
        if not (provider := self.providers.get(trigger.provider)):
            raise Conflict("The trigger's provider is not among ENABLED_WEBHOOK_PROVIDERS.")
        if provider.issues_secret:
            raise BadRequest(f"secret: {provider.name} makes its own secrets, so give the new one.")
        return provider.new_secret()


def _made_by(request: KeyedRequest, envelope: object) -> bool:
    return isinstance(envelope, dict) and envelope.get(MADE_BY) == request.id
