"""Playbooks in words."""

from app.cli.client import Json
from app.cli.output import listed, paragraph


def reference_words(reference: Json | None) -> str | None:
    return f"{reference['id']}, version {reference['version'] or 'latest'}" if reference else None


def show_definition(definition: Json) -> None:
    paragraph(definition["name"], definition["description"] or "No description.")
    inputs = definition["inputs"].items()
    lines = (f"{name}{' (required)' if each['required'] else ''}  {each['description']}" for name, each in inputs)
    paragraph("Inputs", "\n".join(lines))
    for number, step in enumerate(definition["steps"], 1):
        agent = step["dynamic_agent_id"] or definition["dynamic_agent_id"]
        traits = {f"agent {agent}": agent, "after an approval": step["approval"], "read only": step["read_only"]}
        heading = listed([f"Step {number}", step["name"], *(trait for trait, holds in traits.items() if holds)])
        awaited = step["wait_for"] and f"Waits for the event {step['wait_for']['event_type']}."
        paragraph(heading, step["prompt"] or awaited or "It has no prompt yet.")
