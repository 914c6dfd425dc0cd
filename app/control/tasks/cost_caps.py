"""A cost cap means nothing unless each of the task's agents has a price."""

from app.agents.prices import Prices
from app.definitions.playbooks.library import Library
from app.definitions.playbooks.models import Version
from app.definitions.tasks.models import Task
from app.kit.errors import BadRequest, concerning


async def require_prices(task: Task, playbooks: Library, prices: Prices) -> None:
    if not task.has_cost_cap:
        return
    version = task.playbook and await playbooks.resolve(task.playbook, task)
    agents = _prompted(task, version) if version else [task.dynamic_agent_id or ""]
    if fallback := task.fallback or (version and version.definition.fallback):
        agents += _prompted(task, await playbooks.resolve(fallback, task))
    for agent in filter(None, agents):
        if reason := prices.why_unknown(agent):
            with concerning("budget"):
                raise BadRequest(f"A cost cap cannot be kept. {reason}")


def _prompted(task: Task, version: Version) -> list[str]:
    """A tool step only borrows its agent's grants."""
    return [agent for step, agent in task.agent_steps(version) if not step.tool]
