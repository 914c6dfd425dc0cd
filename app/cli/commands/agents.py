"""`autonomous agents`."""

from app.cli.invocation import CommandGroup, Invocation

commands = CommandGroup("See which agents you can use.")


@commands.api_command("list")
def list_agents(cli: Invocation) -> None:
    """List the agents that the operator has named. Those of Dynamic Agents are not listed."""
    cli.table(
        cli.api.get("/agents"),
        lambda each: {"ID": each["id"], "PROTOCOL": each["protocol"], "DESCRIPTION": each["description"]},
        "The operator has named no agent for you. Those of Dynamic Agents are not listed.",
    )
