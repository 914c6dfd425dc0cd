"""Keeping a task's `last_ack` true: its agents are checked after a save, and again for as long as that fails."""

import asyncio
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from app.agents.directory import Directory
from app.agents.interface import Owner
from app.agents.prices import Prices
from app.control.tasks.cost_caps import require_prices
from app.control.tasks.tool_checks import with_tools
from app.definitions.playbooks.library import Library
from app.definitions.playbooks.steps import Step
from app.definitions.tasks.filters import TaskFilter
from app.definitions.tasks.models import Ack, Task
from app.definitions.tasks.store import TaskStore
from app.kit.clock import now
from app.kit.concurrency.background import for_each
from app.kit.concurrency.batching import SingleFlight
from app.kit.errors import BadRequest
from app.kit.rollout import Rollout
from app.kit.settings import Settings
from app.outputs.chat import ChatThreads
from app.runs.models import Run, State

PASSES_PER_RECHECK = 6  # of the reconciler
# A task that was disabled for revoked access keeps the ack that says so.
IN_DOUBT = TaskFilter(enabled=True, ack_statuses=("failed", "warn"))


@dataclass(frozen=True)
class AgentChecks:
    tasks: TaskStore
    playbooks: Library
    directory: Directory
    prices: Prices
    chat: ChatThreads
    rollout: Rollout
    settings: Settings
    _under_way: SingleFlight[tuple[str, int, str], None] = field(default_factory=SingleFlight)

    @property
    def recheck_every(self) -> timedelta:
        return timedelta(seconds=PASSES_PER_RECHECK * self.settings.reconcile_interval_seconds)

    def is_owed(self, task: Task) -> bool:
        return task.last_ack is None and not self.rollout.shadow

    async def check_if_owed(self, task: Task) -> None:
        if self.is_owed(task):
            await self._under_way.run((task.id, task.edits, task.etag), lambda: self._check(task))

    async def recheck(self) -> None:
        """Any worker may; what another has just checked is left alone."""
        before = now() - self.recheck_every / 2
        in_doubt = {task.id: task async for task in self.tasks.search(IN_DOUBT) if _checked_before(task, before)}
        await for_each(in_doubt, lambda task_id: self._check(in_doubt[task_id]))

    def follows(self, run: Run, task: Task) -> bool:
        doubted = task.enabled and task.last_ack is not None and task.last_ack.ack_status != "ok"
        whole_task = run.origin.trigger != "fallback" and not run.conversation.parent_run_id
        return doubted and whole_task and run.state is State.SUCCESS

    async def apply(self, run: Run, task: Task) -> None:
        """A run that succeeded is better evidence than a check that failed."""
        await self._note(task, Ack(ack_status="ok", ack_detail="The last run succeeded."))

    async def _check(self, task: Task) -> None:
        await self._note(task, await self._preflight(task))

    async def _preflight(self, task: Task) -> Ack:
        """Does the task fit its playbooks, and can it use its agents and their tools?"""
        steps: list[tuple[Step | None, str]] = [(None, task.dynamic_agent_id or "")]
        summary = f"Each run sends the prompt to {task.dynamic_agent_id}."
        try:
            version = task.playbook and await self.playbooks.resolve(task.playbook, task)
            if version:
                task.require_fit(version)
            if fallback := task.fallback or (version and version.definition.fallback):
                await self.playbooks.check_fallback(fallback, task)
            await require_prices(task, self.playbooks, self.prices)
        except BadRequest as refusal:
            return Ack(ack_status="failed", ack_detail=str(refusal))
        if version:
            steps = [*task.agent_steps(version)]
            summary = f"Each run goes through: {', '.join(step.name for step in version.definition.steps)}."
        if not (agents := list(dict.fromkeys(agent for _, agent in steps))):
            return Ack(ack_status="ok", ack_detail="No step calls an agent.", dry_run_summary=summary)
        if not all(agents):
            return Ack(ack_status="failed", ack_detail="The task names no agent. Edit it and choose one.")

        owner = Owner(task.owner_id or self.settings.dynamic_agents_system_email, task.owner_sub)
        probes = await asyncio.gather(*(self.directory.probe(agent, owner) for agent in agents))
        worst = min(probes, key=lambda probe: (False, None, True).index(probe.usable))
        if worst.usable is False:
            return Ack(ack_status="failed", ack_detail=worst.detail)
        if worst.usable:
            ack = Ack(ack_status="ok", ack_detail=worst.detail, routed_to=agents[0], dry_run_summary=summary)
        else:  # a doubt about the agent must not hide what is wrong with its tools
            ack = Ack(ack_status="warn", ack_detail=worst.detail)
        seconds = self.settings.dynamic_agents_preflight_timeout_seconds
        return await with_tools(ack, task, steps, self.directory, owner, seconds)

    async def _note(self, task: Task, ack: Ack) -> None:
        news = task.last_ack is None or task.last_ack.ack_status != ack.ack_status
        if await self.tasks.acknowledge(task, ack) and news:
            await self.chat.introduce(task, ack)


def _checked_before(task: Task, moment: datetime) -> bool:
    try:
        return task.last_ack is None or datetime.fromisoformat(task.last_ack.ack_at) < moment
    except (ValueError, TypeError):  # CAIPE's, with no time or no zone
        return True
