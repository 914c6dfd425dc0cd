"""Creating and changing tasks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from app.clock import now
from app.comparing import same_json
from app.errors import BadRequest, Invalid, Outdated, concerning
from app.fields import pick
from app.identity.caller import Caller
from app.ids import candidate_ids
from app.notifications.destinations import Destinations
from app.playbooks.library import Library
from app.schedules.policy import SchedulePolicy
from app.schedules.timetable import InvalidSchedule
from app.secrets.vault import Vault
from app.settings import reveal
from app.tasks.models import Definition, Pause, Task
from app.tasks.schemas import NewOwner, TaskInput
from app.tasks.store import TaskStore
from app.tasks.triggers import CronTrigger, SealedWebhookTrigger, StoredTrigger, WebhookTrigger
from app.triggers.screening import Screening
from app.webhooks.credentials import Credentials
from app.webhooks.provider import Provider

SECRET_FIELDS = ("secret", "secret_envelope", "previous_secret_envelope", "previous_secret_expires_at")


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
    screening: Screening
    credentials: Credentials

    async def create(self, given: TaskInput, caller: Caller, chosen_id: str | None = None) -> Saved:
        require_agent(given)
        for task_id in [chosen_id] if chosen_id else candidate_ids(given.name, "task"):
            task = Task(id=task_id, revision=1, **_definition(given, None), **_owner(given, caller))
            self._check(task, None)
            await self.screening.check(task, None)
            await self.check_work(task, None)
            saved = await self._with_secret(task, None)
            if await self.store.insert(saved.task):
                return saved
        raise Outdated("Too many tasks have this name. Choose another.")

    async def update(
        self, task_id: str, given: TaskInput, caller: Caller, revision: int | None = None, *, keep_shared: bool = False
    ) -> Saved:
        """As in CAIPE, a task on WEBHOOK_SECRET gets its own. With `keep_shared`, only if its provider changes."""
        setup = None

        async def replace(stored: Task) -> Task:
            nonlocal setup
            caller.require_access(stored.owner_id)
            if revision not in (None, stored.revision):
                raise Outdated("The task has changed since it was read.")
            task = _carry_over(stored, stored.model_copy(update=_definition(given.keeping(stored), stored)))
            self._check(task, stored)
            await self.screening.check(task, stored)
            await self.check_work(task, stored)
            secret = reveal(given.trigger.secret) if isinstance(given.trigger, WebhookTrigger) else None
            # Nobody who flips a switch looks for a new secret, and it would lock out a sender who has the shared one.
            switched = task.enabled != stored.enabled and _firing(task) == _firing(stored)
            kept = keep_shared and self.credentials.shared_secret and _sender(task) == _sender(stored)
            saved = await self._with_secret(task, secret, may_make=not (switched or kept))
            setup = saved.webhook_setup
            return saved.task

        return Saved(await self.store.edit(task_id, replace), setup)

    async def hand_over(self, task_id: str, owner: NewOwner) -> Task:
        """Whom the last owner had told of results, or let instruct the agent, is no choice of the next one's."""

        async def transfer(task: Task) -> Task:
            references = {name: ref for name, ref in pick(task, ["playbook", "fallback"]).items() if ref}
            copies = {name: await self.playbooks.copy_for(owner.owner_id, ref) for name, ref in references.items()}
            return task.model_copy(
                update=owner.model_dump() | copies | {"last_ack": None, "notify": None, "follow_up_users": []}
            )

        return await self.store.edit(task_id, transfer)

    async def pause(self, task_id: str, pause: Pause | None) -> Task:
        def change(task: Task) -> dict[str, Any]:
            return {"paused": None, "resumed_at": now()} if task.paused and not pause else {"paused": pause}

        return await self.store.amend(task_id, change)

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
            with concerning("inputs"):
                version.require_declared(task.input_names)
            # Whoever starts a manual task can give the rest.
            given = version.definition.inputs if task.trigger.type == "manual" else task.input_names
            with concerning("playbook"):
                version.require_runnable(task.dynamic_agent_id, given)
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
            provider.check_secret(secret)
        secret = secret or reveal(trigger.secret)
        if not secret:
            if not (may_make and provider):
                return Saved(task)
            secret = provider.new_secret()
            setup = {} if provider.issues_secret else {"secret": secret}
        envelope = await self.vault.seal(task.id, secret)
        sealed = trigger.model_copy(update=dict.fromkeys(SECRET_FIELDS) | {"secret_envelope": envelope})
        return Saved(task.model_copy(update={"trigger": sealed}), setup)


def require_agent(given: TaskInput) -> None:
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
    if switched_on or not _same_work(edited, stored):
        edited.last_ack = None
    if _cron_fields(edited) != _cron_fields(stored):
        edited.caipe_schedule = None
    return edited
