"""Which dialect each provider's senders speak."""

from app.definitions.tasks.triggers import RateLimit
from app.senders.providers import ACORNOPS, AGENTFLEET, GITLAB, PAGERDUTY, SLACK
from app.triggers.webhooks.dialects.acornops import AcornOps
from app.triggers.webhooks.dialects.agentfleet import Agentfleet
from app.triggers.webhooks.dialects.base import Dialect
from app.triggers.webhooks.dialects.slack import SlackDialect

_DIALECTS = {
    AGENTFLEET.name: Agentfleet(largest_body=2**20),
    ACORNOPS.name: AcornOps(largest_body=256 * 2**10, default_rate=RateLimit(limit=60, seconds=60)),
    # It retries nothing, and disables a hook after four refusals in a row.
    GITLAB.name: Dialect(hides_rejections=True, uses_backlog=True),
    # It retries a 429, but disables a subscription for a day after three 400s in a row.
    PAGERDUTY.name: Dialect(hides_rejections=True),
    SLACK.name: SlackDialect(),
}


def dialect_of(provider: str) -> Dialect:
    return _DIALECTS.get(provider) or Dialect()
