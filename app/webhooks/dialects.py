"""Which dialect each provider's senders speak."""

from app.errors import BadRequest, OverCapacity
from app.webhooks.acornops import AcornOps
from app.webhooks.agentfleet import Agentfleet
from app.webhooks.dialect import Dialect
from app.webhooks.providers import ACORNOPS, AGENTFLEET, GITLAB, PAGERDUTY, SLACK
from app.webhooks.slack import Slack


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
    SLACK.name: Slack,
}


def dialect_of(provider: str) -> Dialect:
    return _DIALECTS.get(provider, Dialect)()
