"""A cost cap means nothing unless each of the task's agents has a price."""

from dataclasses import dataclass

from app.agents.prices import Prices
from app.definitions.playbooks.library import Library
from app.definitions.playbooks.models import Version
from app.definitions.tasks.models import Task
from app.kit.errors import BadRequest, concerning


@dataclass(frozen=True)
class CostCaps:
    prices: Prices
    playbooks: Library

    async def require_prices(self, task: Task) -> None:
        if not task.has_cost_cap:
            return
        version = task.playbook and await self.playbooks.resolve(task.playbook, task)
        agents = _agents_of(version, task) if version else [task.dynamic_agent_id]
        if fallback := task.fallback or (version and version.definition.fallback):
            agents += _agents_of(await self.playbooks.resolve(fallback, task), task)
        for agent in filter(None, agents):
            if reason := self.prices.why_unknown(agent):
                with concerning("budget"):
                    raise BadRequest(f"A cost cap cannot be kept. {reason}")


def _agents_of(version: Version, task: Task) -> list[str | None]:
    steps = zip(version.definition.steps, version.definition.agents(task.dynamic_agent_id), strict=True)
    return [agent for step, agent in steps if not step.wait_for]
