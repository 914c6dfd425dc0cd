"""What a task must satisfy to be saved."""

from dataclasses import dataclass
from typing import Any

from app.agents.prices import Prices
from app.control.tasks.cost_caps import require_prices
from app.control.tasks.secrets import WebhookSecrets, sender_of
from app.definitions.playbooks.library import Library
from app.definitions.tasks.models import Task, TaskDefinition
from app.definitions.tasks.schedule_policy import SchedulePolicy
from app.kit.errors import BadRequest, Invalid, concerning
from app.kit.fields import pick, same_json
from app.outputs.notifications.destinations import Destinations
from app.outputs.notifications.when import check_when
from app.triggers.rules.trigger_rules import TriggerRules


@dataclass(frozen=True)
class TaskValidator:
    destinations: Destinations
    secrets: WebhookSecrets
    schedules: SchedulePolicy
    playbooks: Library
    prices: Prices
    rules: TriggerRules

    async def check(self, task: Task, stored: Task | None) -> None:
        """A task can always be disabled as it stands, even if the rules have changed since it was saved."""
        if task.notify and not (stored and (stored.notify, stored.workspace) == (task.notify, task.workspace)):
            with concerning("notify"):
                await self.destinations.require_open(task.notify, task.owner_id)
        if task.enabled or not stored or firing_of(task) != firing_of(stored):
            self.secrets.check(task)
        if task.enabled:
            self.schedules.require_usable(task)
        await self.check_expressions(task, stored)
        await self.check_work(task, stored)

    async def check_expressions(self, task: Task, stored: Task | None) -> None:
        if task.output_schema and (flaw := await self.rules.sandbox.flaw_in(task.output_schema, task.workspace)):
            raise Invalid(f"output_schema: {flaw}")
        await self.rules.check(task, stored)

    async def check_work(self, task: Task, stored: Task | None) -> None:
        newly_capped = task.has_cost_cap and not (stored and stored.has_cost_cap)
        if stored and not task.enabled and same_work(task, stored) and not newly_capped:
            return
        if task.fallback:
            await self.playbooks.check_fallback(task.fallback, task)
        schemas = [] if task.output_schema is None else [task.output_schema]
        if task.playbook:
            with concerning("playbook"):
                version = await self.playbooks.resolve(task.playbook, task)
                self.playbooks.require_granted(
                    version.definition, task.dynamic_agent_id, task.tools, read_only=task.read_only
                )
            task.require_fit(version)
            schemas = version.definition.output_schemas
        elif not task.prompt.strip():
            raise Invalid("prompt: must not be blank, unless the task names a playbook.")
        with concerning("notify"):
            check_when(task.notify, schemas)
        await require_prices(task, self.playbooks, self.prices)


def require_agent(given: TaskDefinition, field: str = "dynamic_agent_id") -> None:
    if not (given.dynamic_agent_id or given.playbook):
        raise BadRequest(f"{field}: name the agent that runs this task.")


def same_work(one: Task, other: Task) -> bool:
    names = ["prompt", "dynamic_agent_id", "playbook", "inputs", "fallback"]
    return same_json(pick(one, names), pick(other, names)) and one.input_names == other.input_names


def firing_of(task: Task) -> dict[str, Any]:
    """The part of the trigger that decides when, or from whom, the task fires."""
    when = {"type", "schedule", "timezone", "seconds", "minutes", "hours"}
    return task.trigger.model_dump(include=when) | sender_of(task)
