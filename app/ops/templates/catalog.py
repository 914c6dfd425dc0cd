"""The templates, and whether each would run for someone. Raise a data file's `version` with every change to it."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from typing import Literal

import yaml
from pydantic import BaseModel, Field

from app.agents.interface import Agent, Owner, Probe
from app.definitions.playbooks.models import PlaybookDefinition, TemplateRef
from app.kit.errors import BadRequest, NotFound
from app.kit.identity.caller import Caller
from app.kit.rollout import Rollout


class Template(BaseModel):
    id: str
    version: int = Field(ge=1)
    kind: Literal["agent", "playbook"] = Field(description="An `agent` template is one role in one step.")
    roles: dict[str, str] = Field(description="The agent ids that its steps name, and the tools that each one needs.")
    definition: PlaybookDefinition

    @property
    def origin(self) -> TemplateRef:
        return TemplateRef(template=self.id, version=self.version)

    def with_agents(self, agents: Mapping[str, str], default: str | None) -> PlaybookDefinition:
        """A role that `agents` leaves out takes the playbook's agent, `default`, or else the task's."""
        if unknown := agents.keys() - self.roles.keys():
            raise BadRequest(f"agents: the template has no role {min(unknown)!r}, only {', '.join(self.roles)}.")
        steps = [
            step.model_copy(update={"dynamic_agent_id": agents.get(step.dynamic_agent_id or "") or None})
            for step in self.definition.steps
        ]
        return self.definition.model_copy(update={"steps": steps, "dynamic_agent_id": default or None})


def load_templates() -> dict[str, Template]:
    sources = (files("app.ops.templates") / "builtin").iterdir()
    templates = [Template.model_validate(yaml.safe_load(source.read_bytes()), extra="forbid") for source in sources]
    return {each.id: each for each in sorted(templates, key=lambda each: (each.kind, each.id))}


Readiness = Literal["ready", "needs_setup", "blocked"]


class TemplateStatus(BaseModel):
    readiness: Readiness = Field(description="The owner can fix `needs_setup`; `blocked` takes an operator.")
    reasons: list[str]


def status_of(template: Template, probes: Mapping[str, Probe], *, dispatching: bool) -> TemplateStatus:
    """`probes` is by role."""
    blockers = [] if dispatching else ["AUTOMATION_RUNTIME_MODE keeps this owner's runs from being dispatched."]
    missing = []
    for role, tools in template.roles.items():
        probe = probes[role]
        if probe.usable is None:
            blockers.append(f"The agent for {role} could not be checked. {probe.detail}")
        elif not probe.usable:
            missing.append(f"The role {role} needs an agent with {tools}. {probe.detail}")
    readiness: Readiness = "blocked" if blockers else "needs_setup" if missing else "ready"
    return TemplateStatus(readiness=readiness, reasons=[*blockers, *missing])


@dataclass(frozen=True)
class Templates:
    agent: Agent
    rollout: Rollout

    @cached_property
    def by_id(self) -> Mapping[str, Template]:
        return load_templates()

    def get(self, template_id: str) -> Template:
        if template := self.by_id.get(template_id):
            return template
        raise NotFound("There is no such template.")

    async def statuses(self, caller: Caller, workspace: str, agent_id: str | None = None) -> dict[str, TemplateStatus]:
        """By template id. Each role gets `agent_id`, or else the agent that has the role's own id."""
        agent_of = {role: agent_id or role for template in self.by_id.values() for role in template.roles}
        agents = list(set(agent_of.values()))
        probed = await asyncio.gather(*(self._probe(agent, caller) for agent in agents))
        probes = {role: probed[agents.index(agent)] for role, agent in agent_of.items()}
        dispatching = self.rollout.dispatches(workspace)
        return {each.id: status_of(each, probes, dispatching=dispatching) for each in self.by_id.values()}

    async def _probe(self, agent_id: str, caller: Caller) -> Probe:
        if self.rollout.shadow:
            return Probe(None, "Shadow mode calls no agent.")
        return await self.agent.probe(agent_id, Owner(caller.email, caller.subject))
