"""The check of a task's agent that follows each save."""

from dataclasses import dataclass

from app.agents.interface import Agent, Owner
from app.tasks.models import Ack, Task


@dataclass(frozen=True)
class Preflight:
    agent: Agent
    system_email: str

    async def check(self, task: Task) -> Ack:
        if not task.dynamic_agent_id:
            return Ack(ack_status="failed", ack_detail="The task names no agent. Edit it and choose one.")
        probe = await self.agent.probe(task.dynamic_agent_id, Owner(task.owner_id or self.system_email, task.owner_sub))
        if not probe.usable:
            return Ack(ack_status="warn" if probe.usable is None else "failed", ack_detail=probe.detail)
        return Ack(
            ack_status="ok",
            ack_detail=probe.detail,
            routed_to=task.dynamic_agent_id,
            dry_run_summary=f"Each run sends the prompt to {task.dynamic_agent_id}.",
        )
