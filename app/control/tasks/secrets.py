"""A webhook task's own secret: when it gets one, and how one is replaced."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic import BaseModel, ConfigDict, Field, SecretStr

from app.control.tasks.consent import ConsentNotes, consent_notes
from app.control.tasks.writing import TaskWriter
from app.definitions.tasks.models import Saved, Task, TaskInput
from app.definitions.tasks.triggers import SealedWebhookTrigger, WebhookTrigger
from app.kit.clock import now
from app.kit.errors import BadRequest, Conflict, concerning
from app.kit.etags import Precondition
from app.kit.idempotency import KeyedRequest
from app.kit.identity.access import Permission, require
from app.kit.identity.caller import Caller
from app.kit.ids import digest
from app.kit.secrets.vault import Vault
from app.kit.settings import reveal
from app.senders.provider import Provider
from app.triggers.webhooks.credentials import Credentials

OVERLAP_SECONDS = 86400  # for which a replaced secret still verifies, unless the caller chooses
MADE_BY = "requestId"  # in an envelope, so that it is written and replaced in one step with the secret


class RotationRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt overlap of 0 would leave a leaked secret valid

    overlap_seconds: int = Field(OVERLAP_SECONDS, ge=0, le=30 * 86400, description="How long the old secret works.")
    secret: SecretStr | None = Field(None, min_length=1, max_length=4096, description="If the sender makes its own.")


class Rotated(BaseModel):
    secret: str | None = Field(description="Shown only now, and only if the service made it.")
    previous_secret_expires_at: datetime | None
    notes: ConsentNotes = Field([])


@dataclass(frozen=True)
class WebhookSecrets:
    providers: Mapping[str, Provider]
    vault: Vault
    credentials: Credentials
    writer: TaskWriter

    def check(self, task: Task) -> None:
        if isinstance(task.trigger, WebhookTrigger) and task.trigger.provider not in self.providers:
            raise BadRequest(f"trigger.provider: must be one of {', '.join(self.providers)}.")
        self.credentials.check(task)

    def awaits_secret(self, task: Task) -> bool:
        """Until the sender's secret is given, one that nobody knows keeps the task from using WEBHOOK_SECRET."""
        return self._sender_issues(task) and task.has_generated_secret

    async def on_create(self, task: Task, given: TaskInput) -> Saved:
        """As in CAIPE, we make the secret, unless the sender issues one and that is given."""
        return await self._seal(task, _given_secret(given) if self._sender_issues(task) else None, may_generate=True)

    async def on_update(self, task: Task, stored: Task, given: TaskInput) -> Saved:
        """Unlike CAIPE, this makes none for a task on WEBHOOK_SECRET, since that would lock out its sender."""
        same_sender = sender_of(task) == sender_of(stored)
        if self._sender_issues(task) and not same_sender:  # the stored one is not this sender's
            task = _marked_generated(task)
        toggled = task.enabled != stored.enabled  # whoever does that would not notice a new secret in the reply
        keep = same_sender and (toggled or self.credentials.shared_secret)
        return await self._seal(task, _given_secret(given), may_generate=not keep)

    async def on_hand_over(self, task: Task) -> Saved:
        """Replaces a secret that the last owner may know. Only the sender can replace one that it issued."""
        trigger = task.trigger
        if not (isinstance(trigger, SealedWebhookTrigger) and trigger.uses_own_secret and trigger.has_secret):
            return Saved(task)
        if not (provider := self.providers.get(trigger.provider)) or provider.issues_secret:
            return Saved(task)
        secret = provider.new_secret()
        trigger = await self._with_secret(task.id, trigger, secret, OVERLAP_SECONDS, {})
        return Saved(task.model_copy(update={"trigger": trigger}), {"secret": secret})

    async def on_repeat(self, task: Task) -> Saved:
        """For a repeated request to create the task. The reply that showed its secret may have been lost."""
        if not (isinstance(task.trigger, SealedWebhookTrigger) and task.has_generated_secret):
            return Saved(task)
        if self._sender_issues(task):
            return Saved(task, {})
        return Saved(task, {"secret": await self.vault.open(task.id, task.trigger.secret_envelope)})

    async def rotate(
        self,
        task_id: str,
        request: RotationRequest,
        caller: Caller,
        keyed: KeyedRequest | None,
        expected: Precondition,
        vet: Callable[[Task, Task, Caller], Awaitable[Task]],
    ) -> Rotated:
        """Replaces the secret without refusing a sender that still has the old one. `vet` settles who owns the task."""
        rotated = Rotated(secret=None, previous_secret_expires_at=None)

        async def change(task: Task) -> Task:
            require(caller, Permission.EDIT, task.ownership)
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
            trigger = await self._with_secret(task.id, trigger, secret, request.overlap_seconds, marks)
            rotated.previous_secret_expires_at = trigger.previous_secret_expires_at
            edited = await vet(task, task.model_copy(update={"trigger": trigger}), caller)
            rotated.notes = consent_notes(task, edited)
            return edited

        await self.writer.edit(task_id, change, caller, "rotate_secret")
        return rotated

    async def _with_secret(
        self, task_id: str, trigger: SealedWebhookTrigger, secret: str, overlap_seconds: int, marks: dict[str, str]
    ) -> SealedWebhookTrigger:
        """`marks` are stored in the new envelope."""
        previous = trigger.secret_envelope if overlap_seconds else None
        if overlap_seconds and previous is None and (unsealed := self.credentials.unsealed_secret(trigger)):
            previous = await self.vault.seal(task_id, unsealed)
        secrets = {
            "secret": None,
            "secret_envelope": await self.vault.seal(task_id, secret) | marks,
            "previous_secret_envelope": previous,
            "previous_secret_expires_at": now() + timedelta(seconds=overlap_seconds) if previous else None,
        }
        return trigger.model_copy(update=secrets)

    async def _seal(self, task: Task, secret: str | None, *, may_generate: bool) -> Saved:
        """Seals the given secret, else a plaintext that CAIPE left, else a new one. An envelope in place stays."""
        trigger = task.trigger
        if not isinstance(trigger, SealedWebhookTrigger):
            return Saved(task)
        if not secret and (trigger.secret_envelope is not None or not trigger.uses_own_secret):
            return Saved(task)
        setup, provider = None, self.providers.get(trigger.provider)
        if secret and provider:
            with concerning("trigger", "secret"):
                provider.check_secret(secret)
        if not (secret := secret or reveal(trigger.secret)):
            if not (may_generate and provider):
                return Saved(task)
            secret = provider.new_secret()
            setup = {} if provider.issues_secret else {"secret": secret}
        task = task.model_copy(update={"trigger": await self._with_secret(task.id, trigger, secret, 0, {})})
        # Only `awaits_secret` and `on_repeat` read the mark, so other tasks do without the field.
        marked = setup is not None and (task.request_id or self._sender_issues(task))
        return Saved(_marked_generated(task) if marked else task, setup)

    def _new_secret(self, trigger: SealedWebhookTrigger) -> str:
        if not (provider := self.providers.get(trigger.provider)):
            raise Conflict("The trigger's provider is not among ENABLED_WEBHOOK_PROVIDERS.")
        if provider.issues_secret:
            raise BadRequest(f"secret: {provider.name} makes its own secrets, so give the new one.")
        return provider.new_secret()

    def _sender_issues(self, task: Task) -> bool:
        provider = self.providers.get(task.trigger.provider) if isinstance(task.trigger, WebhookTrigger) else None
        return provider is not None and provider.issues_secret


def sender_of(task: Task) -> dict[str, object]:
    return task.trigger.model_dump(include={"provider", "secret_name", "client_id"})


def _given_secret(given: TaskInput) -> str | None:
    return reveal(given.trigger.secret) if isinstance(given.trigger, WebhookTrigger) else None


def _marked_generated(task: Task) -> Task:
    envelope = task.trigger.secret_envelope if isinstance(task.trigger, SealedWebhookTrigger) else None
    return task.model_copy(update={"generated_secret": digest(envelope)}) if envelope else task


def _made_by(request: KeyedRequest, envelope: object) -> bool:
    return isinstance(envelope, dict) and envelope.get(MADE_BY) == request.id
