"""What a model's tokens cost: the operator's own price, or else the one in `genai-prices`, which is read offline."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import TYPE_CHECKING

from app.agents.agents_file import AgentEntry
from app.agents.usage import Usage
from app.kit.clock import now

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

_PROVIDERS = {"bedrock": "aws", "gemini": "google"}  # where the library's name is not the protocol's


class Prices:
    """Each is looked up once, when the process starts."""

    def __init__(self, agents: Mapping[str, AgentEntry]) -> None:
        self._current = {name: _find(agent) for name, agent in agents.items() if agent.protocol != "a2a"}

    @property
    def models(self) -> list[str]:
        return list(self._current)

    def why_unknown(self, agent: str) -> str | None:
        if agent not in self._current:
            return f"Agent '{agent}' is not a model in AGENTS_FILE, so it reports no usage."
        if not self._current[agent]:
            return f"No price is known for the model of agent '{agent}'. The operator can give one in AGENTS_FILE."
        return None

    def apply(self, agent: str, tokens: Usage) -> Usage:
        """One call's tokens, with their cost."""
        if not (current := self._current.get(agent)):
            return tokens + Usage(unpriced_calls=1)
        return tokens + Usage(known_cost=float(current().calc_price(tokens)["total_price"]))


def _find(agent: AgentEntry) -> "Callable[[], ModelPrice] | None":
    """A host that the library does not know is taken for a gateway to the protocol's maker."""
    from genai_prices.data_snapshot import get_snapshot  # 14 MB
    from genai_prices.types import ModelPrice

    if agent.price:
        own = ModelPrice(**{f"{kind}_mtok": Decimal(str(rate)) for kind, rate in agent.price if rate is not None})
        return lambda: own
    snapshot = get_snapshot()
    try:
        provider = snapshot.find_provider(None, None, agent.url)
    except LookupError:
        provider = snapshot.find_provider(None, _PROVIDERS.get(agent.protocol, agent.protocol), None)
    listed = provider.find_model((agent.model or "").lower(), all_providers=snapshot.providers)
    return (lambda: listed.get_prices(now())) if listed else None  # some change with the date, or the time of day
