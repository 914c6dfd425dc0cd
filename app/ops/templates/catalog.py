"""The templates, read from the data files beside this module. Raise a file's `version` with every change to it."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Literal

import yaml
from pydantic import BaseModel, Field

from app.definitions.playbooks.models import PlaybookDefinition, TemplateRef
from app.kit.errors import BadRequest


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
