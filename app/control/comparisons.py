"""Starting and cancelling comparisons."""

import uuid
from dataclasses import dataclass
from datetime import timedelta

from app.agents.directory import Directory
from app.control.audit import AuditTrail
from app.control.tasks.consent import taken_over, with_consent, without_unseen_versions
from app.control.tasks.editing import TaskEditor
from app.control.tasks.validation import require_agent
from app.definitions.playbooks.models import PlaybookDefinition, Version
from app.definitions.tasks.models import Task, TaskDefinition, TaskInput
from app.definitions.tasks.triggers import SECRET_FIELDS
from app.kit.clock import now
from app.kit.concurrency.background import Background
from app.kit.errors import Conflict, Invalid, NotFound, concerning
from app.kit.fields import pick
from app.kit.idempotency import KeyedRequest
from app.kit.identity.access import Permission
from app.kit.identity.caller import Caller
from app.kit.rollout import Rollout
from app.runs.comparisons.models import Comparison
from app.runs.comparisons.store import ComparisonStore
from app.runs.comparisons.workflows import ComparisonWorkflows
from app.runs.storage.reruns import PastRuns

LONGEST_KEPT = timedelta(days=7)
_LEFT_OUT = ("enabled", "notify", "fallback", "concurrency", "max_queue_seconds", "metadata")  # they would only hinder
_AS_SAVED = ("name", "budget", "team")  # or a comparison would be a way round them


@dataclass(frozen=True)
class Change:
    """What is None stays as it is saved."""

    task: TaskInput | None = None
    playbook: PlaybookDefinition | None = None


@dataclass(frozen=True)
class Comparisons:
    store: ComparisonStore
    past_runs: PastRuns
    workflows: ComparisonWorkflows
    editor: TaskEditor
    agents: Directory
    rollout: Rollout
    audit: AuditTrail
    background: Background
    payload_retention: timedelta

    async def start(
        self, stored: Task, change: Change, last: int, caller: Caller, request: KeyedRequest | None
    ) -> Comparison:
        """`stored` is a task that the caller may edit."""
        if request:
            if first := await self.store.find(request.id):
                return first
            request.require_unanswered()
        task = _changed(stored, change.task, caller)
        if change.playbook is None and task.accepted_at != stored.accepted_at:
            task = await without_unseen_versions(self.editor.playbooks, stored, task, caller, with_fallback=False)
        version = await self._checked(task, change.playbook, caller)
        self._require_models([agent for _, agent in task.agent_steps(version)] if version else [task.dynamic_agent_id])
        comparison = Comparison(
            id=request.id if request else str(uuid.uuid4()),
            task_id=task.id,
            requested_by=caller.email,
            acts_as=task.owner_id,
            run_ids=await self._runs_to_try(task, last),
            created_at=now(),
            expires_at=now() + min(LONGEST_KEPT, self.payload_retention),  # it holds copies of payloads
            task_json=task.model_dump_json(exclude_unset=True),
            playbook_json=version.model_dump_json(exclude_defaults=True) if version else None,
        )
        owners = [stored.owner_id, task.owner_id]
        async with self.audit.recording(caller, "compare_task", owners, comparison.id, task_id=task.id) as entry:
            entry.confirmed = await self.store.insert(comparison)
        if not (entry.confirmed or await self.store.find(comparison.id)):  # found, if this request came twice
            raise Conflict("Another comparison of the task has just started. Wait for it, or cancel it.")
        self.background.start(self.workflows.start(comparison.id))  # if this fails, the reconciler does it
        return comparison

    async def accessible(
        self, task_id: str, comparison_id: str, caller: Caller, permission: Permission = Permission.VIEW
    ) -> Comparison:
        await self.editor.store.permitted(task_id, caller, permission)
        if (comparison := await self.store.find(comparison_id)) and comparison.task_id == task_id:
            return comparison
        raise NotFound("There is no such comparison.")

    async def cancel(self, task_id: str, comparison_id: str, caller: Caller) -> Comparison:
        await self.store.end(await self.accessible(task_id, comparison_id, caller, Permission.RUN), "cancelled")
        return await self.accessible(task_id, comparison_id, caller)

    async def _checked(self, task: Task, given: PlaybookDefinition | None, caller: Caller) -> Version | None:
        """The playbook that the task is to run. What could not be saved is refused as a save would refuse it."""
        library = self.editor.playbooks
        require_agent(task)
        await self.editor.validator.check_expressions(task, None)
        if given is None:
            await self.editor.validator.check_work(task, None)
            return await library.resolve(task.playbook, task) if task.playbook else None
        if not task.playbook:
            raise Invalid("playbook: the task names no playbook for this one to replace.")
        if problems := given.find_problems():
            raise Invalid.of(problems)
        definition = given.model_copy(update={"fallback": None})
        with concerning("playbook"):
            await library.check(definition, task.ownership)
            library.require_granted(definition, task.dynamic_agent_id, task.tools, read_only=task.read_only)
        version = Version(
            playbook_id=task.playbook.id,
            version=1,
            definition=definition,
            published_by=caller.email,
            published_at=now(),
        )
        task.require_fit(version)
        return version

    def _require_models(self, agents: list[str] | list[str | None]) -> None:
        for agent in agents:
            if not self.agents.model_of(agent or ""):
                raise Conflict(
                    f"Agent '{agent}' is not a model in AGENTS_FILE. A remote agent calls its own tools, "
                    "so a comparison could not hold back its actions."
                )

    async def _runs_to_try(self, task: Task, last: int) -> list[str]:
        if not self.rollout.dispatches(task.workspace):
            raise Conflict("AUTOMATION_RUNTIME_MODE holds this owner's runs back, and so their comparisons too.")
        if running := await self.store.running(task_id=task.id):
            raise Conflict(f"The task's comparison {running[0]} is still running. Wait for it, or cancel it.")
        if not (run_ids := await self.past_runs.latest(task.id, last)):
            raise Conflict(
                "The task has no finished run to compare with. One whose payload has expired does not count."
            )
        return run_ids


def _changed(stored: Task, given: TaskInput | None, caller: Caller) -> Task:
    """As a save would leave it, without its secrets. In a team it acts as the caller, whose words it may hold."""
    edited, trigger = stored, stored.trigger.model_dump(exclude=set(SECRET_FIELDS))
    if given:
        edited = stored.model_copy(update=pick(given.keeping(stored), TaskDefinition.model_fields.keys() - _AS_SAVED))
        kept = given.trigger.keeping(stored.trigger) if given.trigger.type == stored.trigger.type else given.trigger
        trigger = kept.model_dump(exclude=set(SECRET_FIELDS))
    task = with_consent(stored, edited, caller)
    if task.team and not caller.owns(task.owner_id):
        task = taken_over(task, caller)
    names = {*TaskDefinition.model_fields, "id", "owner_id", "owner_sub", "accepted_at"}.difference(_LEFT_OUT)
    return Task.model_validate(pick(task, names) | {"trigger": trigger})
