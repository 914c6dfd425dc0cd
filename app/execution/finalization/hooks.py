"""What a run's end means for its task and its agent."""

from dataclasses import dataclass

import structlog

from app.agents.interface import Agent
from app.definitions.tasks.models import Ack, Task
from app.definitions.tasks.store import TaskStore
from app.execution.calls import Calls
from app.kit.storage.mongo import Document
from app.runs.models import Reason, Run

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
    calls: Calls

    def follows(self, run: Run, task: Task) -> bool:
        return run.left_agent_waiting

    async def apply(self, run: Run, task: Task) -> None:
        await self.agent.cancel(self.calls.of(run, task))
