"""Where CAIPE 0.6.0 differs from the later CAIPE of the other rules. A database does not show which it is."""

from collections.abc import Iterator
from dataclasses import dataclass

from app.definitions.tasks.models import Task
from app.definitions.tasks.triggers import CronTrigger, WebhookTrigger
from app.kit.settings import Settings
from app.ops.migration.report import Finding, error, warning

PROVIDERS = ("generic_hmac", "webex")  # beside those of the later form


def _is_zoned(task: Task) -> bool:
    return isinstance(task.trigger, CronTrigger) and task.trigger.timezone not in ("UTC", "Etc/UTC")


@dataclass(frozen=True)
class Caipe06Rules:
    settings: Settings
    certain: bool  # the operator has said that it is 0.6.0

    def of_service_at_switch(self) -> Iterator[Finding]:
        if self.settings.dynamic_agents_oauth2_token_url:
            yield warning(
                "token_exchange",
                "CAIPE 0.6.0 called agents with its client's own token. This service needs each owner's, by exchange.",
                "Start Keycloak with --features=token-exchange,admin-fine-grained-authz:v1, let the client "
                "impersonate users, and try it with `autonomous doctor --here --subject USER_ID`.",
            )
        yield warning(
            "fresh_conversations",
            "CAIPE 0.6.0 ran all of a scheduled task's runs in one conversation. Here each run has its own.",
            "Reword any prompt that relies on the agent remembering earlier runs.",
        )

    def of_task_at_switch(self, task: Task) -> Iterator[Finding]:
        ours = self.settings.dynamic_agents_timeout_seconds
        if (theirs := task.caipe_timeout_seconds) and theirs != ours:
            yield warning(
                "silence_limit",
                f"CAIPE 0.6.0 let its agent be silent for {theirs:g} s. Here that is {ours:g} s for every task.",
                "Set DYNAMIC_AGENTS_TIMEOUT_SECONDS to the longest that a task needs. Its own is kept for a rollback.",
            )
        if self.certain and _is_zoned(task):  # otherwise, a zone shows that it is not 0.6.0
            yield warning(
                "utc_only",
                "CAIPE 0.6.0 fired its cron in UTC. This service fires it in its timezone.",
                "Set the timezone to UTC to keep its times.",
            )
        if task.trigger.type == "manual":
            yield warning(
                "old_form",
                "The UI of CAIPE 0.6.0 shows a manual task as a GitHub webhook, so saving it there is refused.",
                "Edit it in the console or with `autonomous apply`.",
            )

    def of_task_at_rollback(self, task: Task) -> Iterator[Finding]:
        finding = error if self.certain else warning
        if _is_zoned(task):
            problem = "CAIPE 0.6.0 would fire its cron in UTC, and not in its timezone."
            yield finding("utc_only", problem, "Write its times in UTC.")
        if isinstance(task.trigger, WebhookTrigger) and task.trigger.filter:
            problem = "CAIPE 0.6.0 would ignore its filter, and run it for every delivery."
            advice = "Narrow what the sender sends and remove the filter, or disable the task."
            yield finding("no_filter", problem, advice)
        if task.timeout_seconds:
            yield warning(
                "silence_limit",
                "CAIPE 0.6.0 would take its timeout_seconds as a limit on silence, and not on a whole attempt.",
                "Clear it, if that does not suit the task.",
            )
