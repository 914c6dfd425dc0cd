"""`autonomous templates`."""

from typing import Annotated

import typer

from app.cli.client import connect, path
from app.cli.failure import Exit, Failure
from app.cli.options import AsJson, Url, group
from app.cli.output import facts, listed, paragraph, report, say_json, table
from app.cli.playbooks import show_definition
from app.cli.values import named_values

commands = group("Start a playbook from a template.")

TemplateId = Annotated[str, typer.Argument(metavar="TEMPLATE", help="Its id.")]
Agent = Annotated[str | None, typer.Option(help="The agent for every role.")]


@commands.command("list")
def list_templates(agent: Agent = None, url: Url = None, as_json: AsJson = False) -> None:
    """List the templates, and whether each would run for you."""
    templates = connect(url).get("/templates", dynamic_agent_id=agent)
    if as_json:
        return say_json(templates)
    rows = [
        {"ID": each["id"], "KIND": each["kind"], "READINESS": each["readiness"], "DESCRIPTION": each["description"]}
        for each in templates
    ]
    return table(rows, "No templates.")


@commands.command()
def show(template_id: TemplateId, agent: Agent = None, url: Url = None, as_json: AsJson = False) -> None:
    """Show a template's roles and steps, and what it still needs."""
    templates = {each["id"]: each for each in connect(url).get("/templates", dynamic_agent_id=agent)}
    if not (template := templates.get(template_id)):
        raise Failure(Exit.NOT_FOUND, f"There is no template {template_id!r}, only {listed(templates)}.")
    if as_json:
        return say_json(template)
    facts({"Id": template_id, "Readiness": "\n".join([template["readiness"], *template["reasons"]])})
    paragraph("Roles", "\n".join(f"{role} needs {tools}" for role, tools in template["roles"].items()))
    return show_definition(template["definition"])


@commands.command()
def clone(
    template_id: TemplateId,
    name: Annotated[str | None, typer.Option(help="Otherwise the template's.")] = None,
    agent: Agent = None,
    roles: Annotated[list[str] | None, typer.Option("--role", metavar="ROLE=AGENT", help="Repeatable.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Copy a template into a draft playbook of your own."""
    body = {"name": name, "dynamic_agent_id": agent, "agents": named_values("--role", roles)}
    draft = connect(url).post(path("templates", template_id, "clone"), body)
    report(draft, as_json, f"Made a draft. To use it: autonomous playbooks publish {draft['id']}")
