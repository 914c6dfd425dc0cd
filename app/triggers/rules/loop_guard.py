"""Keeps what an agent did from starting a run, which could do it again without end."""

from collections.abc import Iterable, Mapping

from app.definitions.tasks.triggers import WebhookTrigger
from app.senders.delivery import Delivery
from app.senders.provider import Provider

LOOP_GUARD = "Loop guard:"


class LoopGuard:
    def __init__(self, acts_as: Mapping[str, Iterable[str]]) -> None:
        """Takes each tool server's accounts, by the server's name."""
        self._reasons = {
            account.casefold().removeprefix("@"): (
                f"{LOOP_GUARD} it was caused by {account}, which the tool server {server} acts as. "
                "Set trigger.include_own_actions to run for it."
            )
            for server, accounts in acts_as.items()
            for account in accounts
        }

    def why_filtered(self, trigger: WebhookTrigger, provider: Provider, delivery: Delivery) -> str | None:
        if trigger.include_own_actions:
            return None
        filtered_on = [condition.field for condition in trigger.filter.conditions] if trigger.filter else []
        if provider.is_echo(delivery, filtered_on):
            return "It is the app's own message."
        if not self._reasons:  # so that the body is not parsed
            return None
        return next(filter(None, map(self._reasons.get, provider.actor(delivery))), None)
