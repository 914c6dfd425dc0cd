"""The route that lists agents."""

from typing import Literal

from pydantic import BaseModel, Field

from app.http.routing import CurrentServices, json_router
from app.kit.identity.authenticators import CurrentCaller

router = json_router("agents")


class AgentView(BaseModel):
    id: str = Field(description="What a task or a step gives as its dynamic_agent_id.")
    protocol: Literal["a2a", "openai", "demo"]
    description: str


@router.get("/agents")
async def list_agents(caller: CurrentCaller, services: CurrentServices) -> list[AgentView]:
    """The named agents that the caller may use. Those of Dynamic Agents are not listed."""
    agents = [
        AgentView(id=name, protocol=entry.protocol, description=entry.description)
        for name, entry in services.agent.open_to(caller.email).items()
    ]
    if services.settings.demo_agent and "demo" not in services.agent.named:
        agents.append(AgentView(id="demo", protocol="demo", description="Not a model: it describes what it is sent."))
    return agents
