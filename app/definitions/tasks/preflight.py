"""The check that follows each save: does the task fit its playbooks, and can it use its agents?"""

import asyncio
from dataclasses import dataclass

from app.agents.interface import Agent, Owner
from app.definitions.playbooks.library import Library
from app.definitions.tasks.models import Ack, Task
from app.kit.errors import BadRequest


@dataclass(frozen=True)
class Preflight:
    agent: Agent
    playbooks: Library
    system_email: str

    async def check(self, task: Task) -> Ack:
        agents, summary = [task.dynamic_agent_id], f"Each run sends the prompt to {task.dynamic_agent_id}."
        try:
            version = task.playbook and await self.playbooks.resolve(task.playbook, task.owner_id)
            if version:
                task.require_fit(version)
            if fallback := task.fallback or (version and version.definition.fallback):
                await self.playbooks.check_fallback(fallback, task.owner_id)
        except BadRequest as refusal:
            return Ack(ack_status="failed", ack_detail=str(refusal))
        if version:
            definition = version.definition
            steps = zip(definition.steps, definition.agents(task.dynamic_agent_id), strict=True)
            agents = list(dict.fromkeys(agent for step, agent in steps if not step.wait_for))
            summary = f"Each run goes through: {', '.join(step.name for step in definition.steps)}."
        if not agents:
            return Ack(ack_status="ok", ack_detail="No step calls an agent.", dry_run_summary=summary)
        if not all(agents):
            return Ack(ack_status="failed", ack_detail="The task names no agent. Edit it and choose one.")

        owner = Owner(task.owner_id or self.system_email, task.owner_sub)
        probes = await asyncio.gather(*(self.agent.probe(agent, owner) for agent in agents if agent))
        worst = min(probes, key=lambda probe: (False, None, True).index(probe.usable))
        if not worst.usable:
            return Ack(ack_status="warn" if worst.usable is None else "failed", ack_detail=worst.detail)
        return Ack(ack_status="ok", ack_detail=worst.detail, routed_to=agents[0], dry_run_summary=summary)
