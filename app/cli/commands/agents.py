"""`autonomous agents`."""

from app.cli.client import connect
from app.cli.options import AsJson, Url, group
from app.cli.output import say_json, table

commands = group("See which agents you can use.")


@commands.command("list")
def list_agents(url: Url = None, as_json: AsJson = False) -> None:
    """List the agents that the operator has named. Those of Dynamic Agents are not listed."""
    agents = connect(url).get("/agents")
    if as_json:
        return say_json(agents)
    rows = [{"ID": each["id"], "PROTOCOL": each["protocol"], "DESCRIPTION": each["description"]} for each in agents]
    return table(rows, "The operator has named no agent for you. Those of Dynamic Agents are not listed.")
