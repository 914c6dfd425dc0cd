"""`autonomous agents`."""

from typing import Annotated

import typer

from app.cli.client import Json, path
from app.cli.invocation import CommandGroup, Invocation
from app.cli.output import Exit, Failure, listed, say_json, table, warn

commands = CommandGroup("See which agents you can use, and their tools.")


@commands.api_command("list")
def list_agents(cli: Invocation) -> None:
    """List the agents that the operator has named. Those of Dynamic Agents are not listed."""
    empty = "The operator has named no agent for you. Those of Dynamic Agents are not listed."
    cli.table(cli.api.get("/agents"), _agent_row, empty)


@commands.api_command("tools")
def list_tools(cli: Invocation, agent: Annotated[str, typer.Argument(metavar="AGENT")]) -> None:
    """Ask an agent's tool servers which tools it really has, and which of its grants match nothing."""
    found = cli.api.get(path("agents", agent, "tools"))
    if cli.as_json:
        say_json(found)
    else:
        table([_tool_row(each) for each in found["tools"]], "It is granted no tool.")
        for problem in found["problems"]:
            warn(problem)
    if found["failure"]:
        raise Failure(Exit.NO, found["failure"])


def _tool_row(tool: Json) -> Json:
    return {"ID": tool["name"], "GRANT": tool["grant"], "DESCRIPTION": tool["description"]}


def _agent_row(agent: Json) -> dict[str, object]:
    return {
        "ID": agent["id"],
        "PROTOCOL": agent["protocol"],
        "TOOL SERVERS": listed(agent.get("tools", ())),  # an earlier release sends none
        "DESCRIPTION": agent["description"],
    }
