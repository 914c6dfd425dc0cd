"""Which dialect each provider's senders speak."""

from app.kit.errors import BadRequest, OverCapacity
from app.senders.providers import ACORNOPS, AGENTFLEET, GITLAB, PAGERDUTY, SLACK
from app.triggers.webhooks.dialects.acornops import AcornOps
from app.triggers.webhooks.dialects.agentfleet import Agentfleet
from app.triggers.webhooks.dialects.base import Dialect
from app.triggers.webhooks.dialects.slack import SlackDialect


class GitLab(Dialect):
    """It retries nothing, and disables a hook after four refusals in a row."""

    answered_with_200 = (BadRequest, OverCapacity)


class PagerDuty(Dialect):
    """It retries a 429, but disables a subscription for a day after three 400s in a row."""

    answered_with_200 = (BadRequest,)


_DIALECTS: dict[str, type[Dialect]] = {
    AGENTFLEET.name: Agentfleet,
    ACORNOPS.name: AcornOps,
    GITLAB.name: GitLab,
    PAGERDUTY.name: PagerDuty,
    SLACK.name: SlackDialect,
}


def dialect_of(provider: str) -> Dialect:
    return _DIALECTS.get(provider, Dialect)()
