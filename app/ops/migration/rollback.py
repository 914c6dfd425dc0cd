"""What CAIPE's own service could not read, or would read differently, if it took the database back."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from pydantic import BaseModel

from app.cron.caipe import in_caipe_dialect, needs_caipe_rules, parse_as_caipe
from app.cron.words import describe_days
from app.definitions.tasks.models import Task, TaskDefinition
from app.definitions.tasks.triggers import CronTrigger, SealedWebhookTrigger
from app.kit.secrets.keys import KmsKeys
from app.kit.settings import Settings
from app.ops.migration import caipe_0_6
from app.ops.migration.report import Finding, counted, error, warning
from app.senders.providers import CAIPE_FORM_PROVIDERS

_TRIGGER_TYPES = ("cron", "interval", "webhook")
_TASK_FIELDS = ("name", "description", "agent", "dynamic_agent_id", "prompt", "llm_provider", "enabled", "metadata")
_TRIGGER_FIELDS = (
    *("type", "schedule", "timezone", "seconds", "minutes", "hours"),
    *("provider", "dedup_header", "filter", "secret", "secret_envelope"),
)
_STOPS_IT = "so it would not start"


@dataclass(frozen=True)
class RollbackRules:
    settings: Settings
    named_agents: Collection[str] = ()
    old: caipe_0_6.Caipe06Rules | None = None

    # These stay errors for a disabled task, since CAIPE's service reads every task and opens every secret at its start.
    fatal_when_disabled = frozenset({"unreadable", "secret_not_opened", "unknown_trigger", "foreign_envelope"})

    def of_service(self, open_runs: int) -> Iterator[Finding]:
        if open_runs:
            yield error(
                "open_runs",
                f"This service has {counted(open_runs, 'run')} queued or under way, which CAIPE's would never finish.",
                "Stop the API and let the workers finish them, or cancel them first.",
            )

    def of_task(self, task: Task) -> Iterator[Finding]:
        trigger = task.trigger
        if trigger.type not in _TRIGGER_TYPES:
            problem = f"CAIPE's service cannot read a trigger of type {trigger.type}, {_STOPS_IT}."
            yield error("unknown_trigger", problem, "Give the task another trigger, or delete it.")
            return
        if isinstance(trigger, SealedWebhookTrigger):
            yield from self._of_webhook(trigger)
        if isinstance(trigger, CronTrigger) and task.caipe_schedule is None:
            yield from _of_expression(trigger.schedule)
        if task.enabled and task.dynamic_agent_id in self.named_agents:
            problem = f"Its agent, {task.dynamic_agent_id}, is in AGENTS_FILE, which CAIPE's service does not read."
            yield error("named_agent", problem, "Give it an agent of Dynamic Agents, or disable it.")
        if task.enabled and task.playbook:
            yield error("playbook", "CAIPE's service would send its prompt, and not run its playbook.", "Disable it.")
        if task.enabled and (task.paused or task.schedule_paused):
            yield warning("paused", "It is paused, and CAIPE's service would run it.", "Disable it instead.")
        ours = _in_use(task, TaskDefinition, _TASK_FIELDS) + _in_use(trigger, type(trigger), _TRIGGER_FIELDS)
        if ours:
            problem = f"CAIPE's service ignores {', '.join(ours)}, and erases what it ignores when it writes the task."
            yield warning("ignored_fields", problem, "Disable the task if it must not run that way.")
        if self.old:
            yield from self.old.of_task_at_rollback(task)

    def _of_webhook(self, trigger: SealedWebhookTrigger) -> Iterator[Finding]:
        offered = (*CAIPE_FORM_PROVIDERS, *(caipe_0_6.PROVIDERS if self.old and self.old.certain else ()))
        if trigger.provider not in offered:
            yield error(
                "unknown_provider",
                f"CAIPE's service does not offer the provider {trigger.provider}, so deliveries would get 404.",
                f"Move the sender to one of {', '.join(offered)}, or disable the task.",
            )
        envelope = trigger.secret_envelope
        if isinstance(envelope, Mapping) and envelope.get("keyProvider") != KmsKeys.kind:
            yield error(
                "foreign_envelope",
                f"Its secret is not sealed with KMS, the only way that CAIPE's service knows, {_STOPS_IT}.",
                f"Set {KmsKeys.setting} in place of the key file, then PUT the task with trigger.secret.",
            )
        if not (trigger.has_secret or self.settings.webhook_secret):
            yield error(
                "no_secret",
                "It has no secret and WEBHOOK_SECRET is not set, so CAIPE's service would let anyone fire it.",
                "Save it again, and give the sender the secret that this makes.",
            )


def _of_expression(expression: str) -> Iterator[Finding]:
    if not in_caipe_dialect(expression):
        yield error(
            "unknown_schedule",
            f"CAIPE's service cannot read `{expression}`, so it would not fire the task.",
            "Use five fields of plain values, rising ranges and steps shorter than their range, with weekday names.",
        )
    elif needs_caipe_rules(expression):
        yield error(
            "other_days",
            f"CAIPE's service would fire `{expression}` {describe_days(parse_as_caipe(expression).days)}.",
            "Write the weekdays as plain names, and restrict either the day of month or the weekday, not both.",
        )


def _in_use(model: BaseModel, kind: type[BaseModel], known: tuple[str, ...]) -> list[str]:
    """The fields that CAIPE lacks and that are not at their defaults."""
    return [
        name
        for name, field in kind.model_fields.items()
        if name not in known and getattr(model, name) != field.get_default(call_default_factory=True)
    ]
