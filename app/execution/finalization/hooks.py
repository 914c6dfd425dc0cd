"""What a run's end means for its task and its agent."""

import asyncio
from dataclasses import dataclass

import structlog

from app.agents.interface import Agent
from app.definitions.playbooks.models import FALLBACK_INPUTS
from app.definitions.tasks.models import Ack, Task
from app.definitions.tasks.store import TaskStore
from app.execution.calls import CallBuilder
from app.kit.ids import derived_id
from app.kit.storage.mongo import Document
from app.runs.admission.admission import Admission
from app.runs.drafts import draft
from app.runs.machine.items import run_of
from app.runs.models import Reason, Run, State
from app.runs.storage.items import ItemStore

log = structlog.get_logger()


@dataclass(frozen=True)
class DisableOnRevocation:
    tasks: TaskStore

    def follows(self, run: Run, task: Task) -> bool:
        return run.reason is Reason.ACCESS_REVOKED

    async def apply(self, run: Run, task: Task) -> None:
        def disabled(current: Task) -> Document:
            # The refusal says nothing of an agent or an owner that the task has been given since.
            other_agent = not run.plan.playbook and current.dynamic_agent_id != run.plan.default_agent
            if other_agent or current.workspace != run.workspace:
                return {}
            return {"enabled": False, "last_ack": Ack(ack_status="failed", ack_detail=run.error or "")}

        await self.tasks.amend(task.id, disabled)
        log.warning("access_revoked")


@dataclass(frozen=True)
class StopWaitingAgent:
    """An agent that has asked a question keeps its task open until it is told that no answer will come."""

    agent: Agent
    builder: CallBuilder
    items: ItemStore

    def follows(self, run: Run, task: Task) -> bool:
        return run.left_agent_waiting or (run.fans_out and run.state is State.CANCELLED)

    async def apply(self, run: Run, task: Task) -> None:
        waiting = [run]
        if run.fans_out:
            asking = [each for each in await self.items.not_done(run) if each.state is State.WAITING_APPROVAL]
            if run.state is not State.CANCELLED:  # the others can still be answered, once the run is resumed
                asking = [each for each in asking if each.index == run.approvals[-1].item]
            waiting = [run_of(each, run, run.step) for each in asking]
        await asyncio.gather(*(self.agent.cancel(self.builder.build(each, task)) for each in waiting))


@dataclass(frozen=True)
class StartFallback:
    """The dead-letter fallback: a playbook that runs when a run has failed for good."""

    admission: Admission

    def follows(self, run: Run, task: Task) -> bool:
        return run.state is State.FAILED and run.plan.fallback is not None and run.origin.trigger != "fallback"

    async def apply(self, run: Run, task: Task) -> None:
        facts = (run.run_id, run.plan.playbook.id if run.plan.playbook else task.id, run.error)
        fallback = draft(
            task,
            "fallback",
            derived_id("fallback", run.run_id),  # so there is one at most, however often the run is resumed and fails
            trigger_id=run.run_id,
            owner_id=run.owner_id,  # who chose the fallback, should the task have changed hands since
            workspace=run.workspace,
            partition=run.scheduling.partition,
            playbook=run.plan.fallback,
            fallback=None,
            steps=[],
            request_prompt=None,
            inputs=dict(zip(FALLBACK_INPUTS, facts, strict=True)),
            default_agent=run.current_step.dynamic_agent_id if run.steps else run.plan.default_agent,
            # A revocation disables the task, and is the very thing that someone should be told of.
            despite_disabled=run.scheduling.despite_disabled or run.reason is Reason.ACCESS_REVOKED,
        )
        await self.admission.admit(fallback)
