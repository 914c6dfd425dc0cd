"""`autonomous templates`."""

from typing import Annotated

import typer

from app.cli.client import path
from app.cli.definitions import show_definition
from app.cli.invocation import CommandGroup, IdempotencyKey, Invocation
from app.cli.output import Exit, Failure, facts, listed, paragraph, say_json
from app.cli.values import named_values

commands = CommandGroup("Start a playbook from a template.")

TemplateId = Annotated[str, typer.Argument(metavar="TEMPLATE", help="Its id.")]
AgentOption = Annotated[str | None, typer.Option(help="The agent for every role.")]


@commands.api_command("list")
def list_templates(cli: Invocation, agent: AgentOption = None) -> None:
    """List the templates, and whether each would run for you."""
    templates = cli.api.get("/templates", dynamic_agent_id=agent)
    cli.table(templates, lambda each: {name.upper(): each[name] for name in ("id", "kind", "readiness", "description")})


@commands.api_command()
def show(cli: Invocation, template_id: TemplateId, agent: AgentOption = None) -> None:
    """Show a template's roles and steps, and what it still needs."""
    templates = {each["id"]: each for each in cli.api.get("/templates", dynamic_agent_id=agent)}
    if not (template := templates.get(template_id)):
        raise Failure(Exit.NOT_FOUND, f"There is no template {template_id!r}, only {listed(templates)}.")
    if cli.as_json:
        return say_json(template)
    facts({"Id": template_id, "Readiness": "\n".join([template["readiness"], *template["reasons"]])})
    paragraph("Roles", "\n".join(f"{role} needs {tools}" for role, tools in template["roles"].items()))
    return show_definition(template["definition"])


@commands.api_command()
def clone(
    cli: Invocation,
    template_id: TemplateId,
    name: Annotated[str | None, typer.Option(help="Otherwise the template's.")] = None,
    agent: AgentOption = None,
    roles: Annotated[list[str] | None, typer.Option("--role", metavar="ROLE=AGENT", help="Repeatable.")] = None,
    idempotency_key: IdempotencyKey = None,
) -> None:
    """Copy a template into a draft playbook of your own."""
    body = {"name": name, "dynamic_agent_id": agent, "agents": named_values("--role", roles)}
    draft = cli.api.post(path("templates", template_id, "clone"), body, key=idempotency_key)
    cli.report(draft, f"Made a draft. To use it: autonomous playbooks publish {draft['id']}")
