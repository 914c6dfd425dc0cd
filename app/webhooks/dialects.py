"""Which dialect each provider's senders speak."""

from app.webhooks.acornops import AcornOps
from app.webhooks.agentfleet import Agentfleet
from app.webhooks.dialect import Dialect
from app.webhooks.providers import ACORNOPS, AGENTFLEET


def dialect_of(provider: str) -> Dialect:
    return {AGENTFLEET.name: Agentfleet, ACORNOPS.name: AcornOps}.get(provider, Dialect)()
