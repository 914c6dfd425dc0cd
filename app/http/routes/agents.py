"""The route that lists agents."""

from app.agents.named.directory import Directory
from app.http.dependencies import CurrentCaller
from app.http.parts import Part
from app.http.routing import json_router
from app.http.schemas.service import AgentView
from app.kit.settings import Settings

router = json_router("agents")


@router.get("/agents")
async def list_agents(caller: CurrentCaller, directory: Part[Directory], settings: Part[Settings]) -> list[AgentView]:
    """The named agents that the caller may use. Those of Dynamic Agents are not listed."""
    agents = [
        AgentView(id=name, protocol=entry.protocol, description=entry.description)
        for name, entry in directory.open_to(caller.email).items()
    ]
    if settings.demo_agent and "demo" not in directory.named:
        agents.append(AgentView(id="demo", protocol="demo", description="Not a model: it describes what it is sent."))
    return agents
