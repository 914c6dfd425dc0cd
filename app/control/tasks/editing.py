"""Creating and changing tasks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from app.control.playbooks import PlaybookEditor
from app.control.tasks.schedule_saving import with_standard_schedule
from app.control.tasks.writing import TaskWriter
from app.cron.timetable import InvalidSchedule
from app.definitions.playbooks.library import Library
from app.definitions.tasks.models import Definition, Task
from app.definitions.tasks.schedule_policy import SchedulePolicy
from app.definitions.tasks.schemas import NewOwner, TaskInput
from app.definitions.tasks.store import TaskStore
from app.definitions.tasks.triggers import (
    SECRET_FIELDS,
    CronTrigger,
    SealedWebhookTrigger,
    StoredTrigger,
    WebhookTrigger,
)
from app.kit.clock import now
from app.kit.errors import BadRequest, Invalid, Outdated, concerning
from app.kit.etags import UNCONDITIONAL, Precondition
from app.kit.fields import pick, same_json
from app.kit.idempotency import KeyedRequest
from app.kit.identity.caller import Caller
from app.kit.ids import candidate_ids, digest
from app.kit.secrets.vault import Vault
from app.kit.settings import reveal
from app.kit.stored import keeping_unknown
from app.outputs.notifications.destinations import Destinations
from app.senders.provider import Provider
from app.triggers.rules.trigger_rules import TriggerRules
from app.triggers.webhooks.credentials import Credentials


@dataclass(frozen=True)
class Saved:
    task: Task
    webhook_setup: dict[str, str] | None = None


@dataclass(frozen=True)
class TaskEditor:
    store: TaskStore
    destinations: Destinations
    vault: Vault
    providers: Mapping[str, Provider]
    schedules: SchedulePolicy
    playbooks: Library
    screening: TriggerRules
    credentials: Credentials
    playbook_editor: PlaybookEditor
    writer: TaskWriter

    async def create(
        self, given: TaskInput, caller: Caller, chosen_id: str | None = None, *, request: KeyedRequest | None = None
    ) -> Saved:
        """As in CAIPE, the task gets a secret of our making, unless its sender issues one and that is given."""
        require_agent(given)
        for task_id in [chosen_id] if chosen_id else candidate_ids(given.name, "task"):
            if request and (first := await self._created_by(request, caller)):
                return first
            fields = _definition(with_standard_schedule(given, task_id), None) | _owner(given, caller)
            task = Task(id=task_id, revision=1, request_id=request.id if request else None, **fields)
            self._check(task, None)
            await self.screening.check(task, None)
            await self.check_work(task, None)
            saved = await self._with_secret(task, _given_secret(given) if self._issues_secret(task) else None)
            if await self.writer.insert(saved.task, caller):
                return saved
        raise Outdated("Too many tasks have this name. Choose another.")

    async def _created_by(self, request: KeyedRequest, caller: Caller) -> Saved | None:
        """With its secret, since the reply that showed it may have been lost."""
        if (task := await self.store.created_by(request.id)) is None:
            request.require_unanswered()
            return None
        caller.require_access(task.owner_id)
        if not (isinstance(task.trigger, SealedWebhookTrigger) and task.has_generated_secret):
            return Saved(task)
        if self._issues_secret(task):
            return Saved(task, {})
        return Saved(task, {"secret": await self.vault.open(task.id, task.trigger.secret_envelope)})

    async def update(
        self,
        task_id: str,
        given: TaskInput,
        caller: Caller,
        revision: int | None = None,
        *,
        keep_shared: bool = False,
        expected: Precondition = UNCONDITIONAL,
    ) -> Saved:
        """As in CAIPE, a task on WEBHOOK_SECRET gets its own. With `keep_shared`, only if its provider changes."""
        given, setup = with_standard_schedule(given, task_id), None

        async def replace(stored: Task) -> Task:
            nonlocal setup
            caller.require_access(stored.owner_id)
            expected.require(stored.etag)
            if revision not in (None, stored.revision):
                raise Outdated("The task has changed since it was read.")
            edited = stored.model_copy(update=_definition(given.keeping(stored), stored))
            task = _carry_over(stored, keeping_unknown(edited, stored))
            # One that CAIPE left without an agent can still be changed in other ways.
            if stored.dynamic_agent_id or stored.playbook or (task.enabled and not stored.enabled):
                require_agent(task)
            self._check(task, stored)
            await self.screening.check(task, stored)
            await self.check_work(task, stored)
            if self._issues_secret(task) and _sender(task) != _sender(stored):  # the one in place is not this sender's
                task = _as_generated(task)
            # Nobody who flips a switch looks for a new secret, and it would lock out a sender who has the shared one.
            switched = task.enabled != stored.enabled and _firing(task) == _firing(stored)
            kept = keep_shared and self.credentials.shared_secret and _sender(task) == _sender(stored)
            saved = await self._with_secret(task, _given_secret(given), may_make=not (switched or kept))
            setup = saved.webhook_setup
            return saved.task

        return Saved(await self.writer.edit(task_id, replace, caller, "update_task"), setup)

    async def hand_over(self, task_id: str, owner: NewOwner, caller: Caller, expected: Precondition) -> Task:
        """Whom the last owner had told of results, or let instruct the agent, is no choice of the next one's."""

        async def transfer(task: Task) -> Task:
            expected.require(task.etag)
            references = {name: ref for name, ref in pick(task, ["playbook", "fallback"]).items() if ref}
            copies = {
                name: await self.playbook_editor.copy_for(owner.owner_id, ref) for name, ref in references.items()
            }
            return task.model_copy(
                update=owner.model_dump() | copies | {"last_ack": None, "notify": None, "follow_up_users": []}
            )

        return await self.writer.edit(task_id, transfer, caller, "hand_over_task")

    def _check(self, task: Task, stored: Task | None) -> None:
        """A task can always be switched off as it stands, even if the rules have changed since it was saved."""
        if task.notify and not (stored and stored.notify == task.notify):
            with concerning("notify"):
                self.destinations.require_allowed(task.notify, task.owner_id)
        if stored and not task.enabled and _firing(task) == _firing(stored):
            return
        if isinstance(task.trigger, WebhookTrigger) and task.trigger.provider not in self.providers:
            raise BadRequest(f"trigger.provider: must be one of {', '.join(self.providers)}.")
        self.credentials.check(task)
        try:
            timetable = self.schedules.checked(task) if task.enabled else None
            if timetable and next(timetable.after(now()), None) is None:
                raise InvalidSchedule("its last time has passed")
        except InvalidSchedule as error:
            with concerning("trigger", *(["schedule"] if isinstance(task.trigger, CronTrigger) else [])):
                raise BadRequest(f"The schedule cannot be used: {error}.") from None

    async def check_work(self, task: Task, stored: Task | None) -> None:
        if stored and not task.enabled and _same_work(task, stored):
            return
        if task.fallback:
            await self.playbooks.check_fallback(task.fallback, task.owner_id)
        if task.playbook:
            with concerning("playbook"):
                version = await self.playbooks.resolve(task.playbook, task.owner_id)
            task.require_fit(version)
        elif not task.prompt.strip():
            raise Invalid("prompt: must not be blank, unless the task names a playbook.")

    async def _with_secret(self, task: Task, secret: str | None, *, may_make: bool = True) -> Saved:
        """Seals the given secret, else a plaintext that CAIPE left, else a new one. An envelope in place stays."""
        trigger = task.trigger
        if not isinstance(trigger, SealedWebhookTrigger) or (trigger.secret_envelope is not None and not secret):
            return Saved(task)
        if not (secret or trigger.uses_own_secret):
            return Saved(task)
        setup, provider = None, self.providers.get(trigger.provider)
        if secret and provider:
            with concerning("trigger", "secret"):
                provider.check_secret(secret)
        secret = secret or reveal(trigger.secret)
        if not secret:
            if not (may_make and provider):
                return Saved(task)
            secret = provider.new_secret()
            setup = {} if provider.issues_secret else {"secret": secret}
        envelope = await self.vault.seal(task.id, secret)
        sealed = trigger.model_copy(update=dict.fromkeys(SECRET_FIELDS) | {"secret_envelope": envelope})
        task = task.model_copy(update={"trigger": sealed})
        # Recorded only where it is asked about: by `awaits_secret`, and by a repeat of the request.
        recorded = setup is not None and (task.request_id or self._issues_secret(task))
        return Saved(_as_generated(task) if recorded else task, setup)

    def awaits_secret(self, task: Task) -> bool:
        """Until the sender's secret is given, one that nobody knows keeps the task from using WEBHOOK_SECRET."""
        return self._issues_secret(task) and task.has_generated_secret

    def _issues_secret(self, task: Task) -> bool:
        provider = self.providers.get(task.trigger.provider) if isinstance(task.trigger, WebhookTrigger) else None
        return provider is not None and provider.issues_secret


def _given_secret(given: TaskInput) -> str | None:
    return reveal(given.trigger.secret) if isinstance(given.trigger, WebhookTrigger) else None


def _as_generated(task: Task) -> Task:
    envelope = task.trigger.secret_envelope if isinstance(task.trigger, SealedWebhookTrigger) else None
    return task.model_copy(update={"generated_secret": digest(envelope)}) if envelope else task


def require_agent(given: Definition) -> None:
    if not (given.dynamic_agent_id or given.playbook):
        raise BadRequest("dynamic_agent_id: name the agent that runs this task.")


def _definition(given: TaskInput, stored: Task | None) -> dict[str, Any]:
    fields = pick(given, Definition.model_fields) | {"trigger": _trigger(given, stored)}
    return fields | {"agent": None} if given.dynamic_agent_id else fields


def _trigger(given: TaskInput, stored: Task | None) -> StoredTrigger:
    before = stored.trigger if stored and stored.trigger.type == given.trigger.type else None
    trigger = given.trigger.keeping(before) if before else given.trigger
    if not isinstance(trigger, WebhookTrigger):
        return trigger
    # Standard Webhooks decodes its secret, so one that was made for another provider would never verify.
    unusable = isinstance(before, WebhookTrigger) and before.provider != "standard" and trigger.provider == "standard"
    secrets = pick(before, SECRET_FIELDS) if before and not unusable else {"secret": None}
    return SealedWebhookTrigger(**pick(trigger, WebhookTrigger.model_fields) | secrets)


def _owner(given: TaskInput, caller: Caller) -> dict[str, Any]:
    if caller.is_admin and given.owner_id and not caller.owns(given.owner_id):
        return {"owner_id": given.owner_id, "owner_sub": None}
    return {"owner_id": caller.email, "owner_sub": caller.subject}


def _same_work(one: Task, other: Task) -> bool:
    names = ["prompt", "dynamic_agent_id", "playbook", "inputs", "fallback"]
    return same_json(pick(one, names), pick(other, names)) and one.input_names == other.input_names


def _still_refused(edited: Task, stored: Task) -> bool:
    """A failed check says why a task was disabled, and a new prompt for the same agent does not change that."""
    refused = not edited.enabled and stored.last_ack is not None and stored.last_ack.ack_status == "failed"
    return refused and (edited.dynamic_agent_id, edited.playbook) == (stored.dynamic_agent_id, stored.playbook)


def _sender(task: Task) -> dict[str, Any]:
    return task.trigger.model_dump(include={"provider", "secret_name", "client_id"})


def _firing(task: Task) -> dict[str, Any]:
    """The part of the trigger that decides when, or from whom, the task fires."""
    when = {"type", "schedule", "timezone", "seconds", "minutes", "hours"}
    return task.trigger.model_dump(include=when) | _sender(task)


def _cron_fields(task: Task) -> list[str]:
    """Without the spaces, which a form may tidy though nobody touched the expression."""
    return task.trigger.schedule.split() if isinstance(task.trigger, CronTrigger) else []


def _carry_over(stored: Task, edited: Task) -> Task:
    """Resets what the edit has outdated."""
    switched_on = edited.enabled and not stored.enabled
    if switched_on or _firing(edited) != _firing(stored):
        edited.scheduled_since = now()
    if switched_on or not (_same_work(edited, stored) or _still_refused(edited, stored)):
        edited.last_ack = None
    if _cron_fields(edited) != _cron_fields(stored):
        edited.caipe_schedule = None
    if edited.timeout_seconds:
        edited.caipe_timeout_seconds = None
    return edited
