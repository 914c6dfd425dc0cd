"""Creating and changing tasks."""

import asyncio
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from app.control.playbooks import PlaybookEditor
from app.control.tasks.consent import consent_notes, with_informed_consent
from app.control.tasks.secrets import WebhookSecrets
from app.control.tasks.validation import TaskValidator, firing_of, require_agent, same_work
from app.control.tasks.writing import TaskWriter
from app.cron.caipe import numbers_weekdays, rewrite_weekdays
from app.definitions.playbooks.library import Library
from app.definitions.playbooks.models import PlaybookRef
from app.definitions.tasks.models import Saved, Task, TaskDefinition, TaskInput
from app.definitions.tasks.schedule_policy import with_standard_schedule
from app.definitions.tasks.store import TaskStore
from app.definitions.tasks.triggers import SECRET_FIELDS, CronTrigger, SealedWebhookTrigger, WebhookTrigger
from app.kit.clock import now
from app.kit.errors import Conflict, Forbidden, Outdated
from app.kit.etags import Precondition
from app.kit.fields import pick
from app.kit.idempotency import KeyedRequest
from app.kit.identity.access import Permission, Scope, require, require_member
from app.kit.identity.caller import Caller
from app.kit.ids import candidate_ids
from app.kit.stored import keeping_unknown
from app.runs.ledger import Ledger


@dataclass(frozen=True)
class TaskEditor:
    store: TaskStore
    validator: TaskValidator
    secrets: WebhookSecrets
    playbooks: Library
    playbook_editor: PlaybookEditor
    writer: TaskWriter
    ledger: Ledger

    async def create(
        self,
        given: TaskInput,
        caller: Caller,
        chosen_id: str | None = None,
        *,
        key: str = "",
        request: KeyedRequest | None = None,
    ) -> Saved:
        require_agent(given)
        require_member(caller, given.team)
        accepted_at = now() if given.team or given.playbook or given.fallback else None
        for task_id in [chosen_id] if chosen_id else candidate_ids(given.name, "task"):
            if not chosen_id and await self._was_used(task_id):
                continue
            if request:
                if first := await self.store.created_by(request.id):
                    require(caller, Permission.EDIT, first.ownership)
                    return await self.secrets.on_repeat(first)
                request.require_unanswered()
            fields = _definition(with_standard_schedule(given, task_id), None) | _owner(given, caller)
            fields |= {"key": key, "accepted_at": accepted_at}
            task = Task(id=task_id, edits=1, request_id=request.id if request else None, **fields)
            await self.validator.check(task, None)
            saved = await self.secrets.on_create(task, given)
            if await self.writer.insert(saved.task, caller):
                return saved
        raise Outdated("Too many tasks have this name. Choose another.")

    async def _was_used(self, task_id: str) -> bool:
        """A deleted task's audit entries and usage stay. A new task with its id would show them as its own."""
        return any(await asyncio.gather(self.writer.audit.mentions(task_id=task_id), self.ledger.mentions(task_id)))

    async def update(
        self,
        task_id: str,
        given: TaskInput,
        caller: Caller,
        expected: Precondition,
        edits: int | None = None,
        *,
        action: str = "update_task",
        seen: Container[PlaybookRef] = (),
    ) -> Saved:
        """`seen` are the versions of playbooks that the caller has read, and so agrees to."""
        given, setup, notes = with_standard_schedule(given, task_id), None, list[str]()

        async def change(stored: Task) -> Task:
            nonlocal setup, notes
            require_editable(stored, caller, expected, edits)
            meant = _meant_by_caipe_form(given, stored) if given.from_caipe_form else given
            edited = stored.model_copy(update=_definition(meant.keeping(stored), stored))
            task = _reset_outdated(stored, keeping_unknown(edited, stored))
            # One that CAIPE left without an agent can still be changed in other ways.
            if stored.dynamic_agent_id or stored.playbook or (task.enabled and not stored.enabled):
                require_agent(task)
            if task.team != stored.team:
                task = await self._moved(stored, task, caller)
            await self.validator.check(await with_informed_consent(self.playbooks, stored, task, caller, seen), stored)
            saved = await self.secrets.on_update(task, stored, given)
            task = await self.vet(stored, saved.task, caller, seen)
            setup, notes = saved.webhook_setup, consent_notes(stored, task)
            return task

        return Saved(await self.writer.edit(task_id, change, caller, action), setup, notes)

    async def vet(self, stored: Task, edited: Task, caller: Caller, seen: Container[PlaybookRef] = ()) -> Task:
        """The edit as it may be stored. If it makes the caller the owner, the task must be one that they could make."""
        task = await with_informed_consent(self.playbooks, stored, edited, caller, seen)
        if task.workspace != stored.workspace:
            await self.validator.check(task, stored)
        return task

    async def _moved(self, stored: Task, task: Task, caller: Caller) -> Task:
        require(caller, Permission.TRANSFER, stored.ownership)
        require_member(caller, task.team)
        if other := await self.with_same_key(task):
            whose = task.team or task.owner_id
            raise Conflict(f"team: {whose} already has a task with the key {task.key!r}: {other.id}.")
        if stored.team:
            return task
        # Joining a team keeps the versions that the task runs, and agrees to none that wait.
        waits = await self.playbooks.unaccepted(stored)
        return task.model_copy(update={"accepted_at": (stored.accepted_at or stored.created_at) if waits else now()})

    async def with_same_key(self, task: Task) -> Task | None:
        found = await self.store.keyed(task.key, Scope.of(task.ownership))
        return next(
            (each for each in found if each.id != task.id and each.ownership.holder == task.ownership.holder), None
        )


def require_editable(stored: Task, caller: Caller, expected: Precondition, edits: int | None) -> None:
    require(caller, Permission.EDIT, stored.ownership)
    expected.require(stored.etag)
    if edits not in (None, stored.edits):
        raise Outdated("The task has changed since it was read.")


def _meant_by_caipe_form(given: TaskInput, stored: Task) -> TaskInput:
    """Guards against two changes that the form sends though its user made none."""
    trigger, original = given.trigger, stored.caipe_schedule
    # The form of 0.6.0, which alone sends no filter, shows a type that it does not know as a webhook.
    old_webhook = trigger.type == "webhook" and "filter" not in trigger.model_fields_set
    if old_webhook and stored.trigger.type in ("manual", "event"):
        raise Conflict("This form would turn the task into a webhook. Edit it in the console, or with `apply`.")
    # A form that was opened before the switch still holds the weekdays by CAIPE's numbers.
    if trigger.type == "cron" and original and trigger.schedule.split() == original.split():
        schedule = rewrite_weekdays(original) if numbers_weekdays(original) else trigger.schedule
        return given.model_copy(update={"trigger": trigger.model_copy(update={"schedule": schedule})})
    return given


def _definition(given: TaskInput, stored: Task | None) -> dict[str, Any]:
    fields = pick(given, TaskDefinition.model_fields) | {"trigger": _trigger(given, stored)}
    return fields | {"agent": None} if given.dynamic_agent_id else fields


def _trigger(given: TaskInput, stored: Task | None) -> object:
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
        if given.team:
            raise Forbidden("owner_id: a team's task belongs to whoever writes it. A member can take it over later.")
        return {"owner_id": given.owner_id, "owner_sub": None}
    return {"owner_id": caller.email, "owner_sub": caller.subject}


def _still_refused(edited: Task, stored: Task) -> bool:
    """A failed check says why a task was disabled, and a new prompt for the same agent does not change that."""
    refused = not edited.enabled and stored.last_ack is not None and stored.last_ack.ack_status == "failed"
    return refused and (edited.dynamic_agent_id, edited.playbook) == (stored.dynamic_agent_id, stored.playbook)


def _cron_fields(task: Task) -> list[str]:
    """Without the spaces, which a form may tidy though nobody touched the expression."""
    return task.trigger.schedule.split() if isinstance(task.trigger, CronTrigger) else []


def _reset_outdated(stored: Task, edited: Task) -> Task:
    switched_on = edited.enabled and not stored.enabled
    if switched_on or firing_of(edited) != firing_of(stored):
        edited.scheduled_since = now()
    if switched_on or not (same_work(edited, stored) or _still_refused(edited, stored)):
        edited.last_ack = None
    if _cron_fields(edited) != _cron_fields(stored):
        edited.caipe_schedule = None
    if edited.timeout_seconds:
        edited.caipe_timeout_seconds = None
    if stored.prevent_self_approval and not edited.prevent_self_approval:
        edited.self_approval_allowed_at = now()
    return edited
