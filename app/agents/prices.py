"""What a model's tokens cost: the operator's own price, or else the one in `genai-prices`, which is read offline."""

from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING

from app.agents.agents_file import AgentEntry
from app.agents.usage import Usage
from app.kit.clock import now

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

Pricing = Callable[[Usage], float]  # the cost of one call

_PROVIDERS = {"bedrock": "aws", "gemini": "google"}  # where the library's name is not the protocol's


def find_pricing(agent: AgentEntry) -> Pricing | None:
    """Once for each agent. A host that the library does not know is taken for a gateway to the protocol's maker."""
    from genai_prices.data_snapshot import get_snapshot  # 14 MB
    from genai_prices.types import ModelPrice

    if agent.price:
        price = ModelPrice(**{f"{kind}_mtok": Decimal(str(rate)) for kind, rate in agent.price if rate is not None})
        return partial(_cost, lambda: price)
    snapshot = get_snapshot()
    with suppress(LookupError):
        try:
            provider = snapshot.find_provider(None, None, agent.url)
        except LookupError:
            provider = snapshot.find_provider(None, _PROVIDERS.get(agent.protocol, agent.protocol), None)
        _, listed = snapshot.find_provider_model(agent.model or "", provider, None, None)
        return partial(_cost, lambda: listed.get_prices(now()))  # some change with the date, or the time of day
    return None


def _cost(current: Callable[[], "ModelPrice"], usage: Usage) -> float:
    return float(current().calc_price(usage)["total_price"])
