"""What stands in the way of running CAIPE's tasks here."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from app.agents.agents_file import AgentEntry
from app.cron.caipe import advice_on_days
from app.cron.timetable import InvalidSchedule
from app.definitions.tasks.models import Task
from app.definitions.tasks.schedule_policy import SchedulePolicy, timetable_of
from app.definitions.tasks.triggers import CronTrigger, SealedWebhookTrigger, TimedTrigger
from app.kit.clock import now
from app.kit.settings import Settings
from app.ops.migration.caipe_0_6 import Caipe06Rules
from app.ops.migration.report import Finding, counted, error, warning

_ENABLE = "Add it to ENABLED_WEBHOOK_PROVIDERS (and WEBHOOK_PROVIDERS_FILE, if not built in), or choose another."
_WEBEX = (
    "The name is kept for the bot. Define another in WEBHOOK_PROVIDERS_FILE, with an HMAC-SHA1 in X-Spark-Signature, "
    "and choose that. The task's URL and secret stay."
)


@dataclass(frozen=True)
class SwitchRules:
    settings: Settings
    providers: Collection[str]
    schedules: SchedulePolicy
    named_agents: Mapping[str, AgentEntry]
    old: Caipe06Rules | None = None

    fatal_when_disabled = frozenset[str]()

    def of_service(self, open_runs: int) -> Iterator[Finding]:
        if not (self.settings.dynamic_agents_url or self.named_agents):
            yield error("no_agents_url", "DYNAMIC_AGENTS_URL is not set, so every run would fail.", "Set it.")
        if not self.schedules.enabled:
            yield warning("scheduling_off", "SCHEDULING_ENABLED is false, so no schedule fires.", "Unset it.")
        if open_runs:
            yield warning(
                "open_runs",
                f"CAIPE's service has {counted(open_runs, 'run')} still marked as running.",
                "Let any that is live finish. A worker closes the rest, as needing review, when it starts.",
            )
        if self.old:
            yield from self.old.of_service_at_switch()

    def of_task(self, task: Task) -> Iterator[Finding]:
        only_named_agents = self.named_agents and not self.settings.dynamic_agents_url
        if not (task.dynamic_agent_id or task.playbook):
            yield error("no_agent", "It names no dynamic agent, so its runs fail.", "Edit it and choose one.")
        elif only_named_agents and not task.playbook and task.dynamic_agent_id not in self.named_agents:
            problem = "Its agent is not in AGENTS_FILE and DYNAMIC_AGENTS_URL is not set, so its runs fail."
            yield error("no_agents_url", problem, "Set it, or choose another agent.")
        yield from self._of_owner(task)
        if isinstance(task.trigger, SealedWebhookTrigger):
            yield from self._of_webhook(task.trigger)
        if isinstance(task.trigger, TimedTrigger):
            yield from self._of_schedule(task)
        if self.old:
            yield from self.old.of_task_at_switch(task)

    def _of_owner(self, task: Task) -> Iterator[Finding]:
        advice = "As an admin, PUT owner_id and owner_sub to /api/v1/tasks/{id}/owner. Its URL stays."
        named = None if task.playbook else self.named_agents.get(task.dynamic_agent_id or "")
        needs_token = named.owner_token if named else self.settings.dynamic_agents_oauth2_token_url
        if needs_token and not task.owner_sub:
            yield error("no_owner_sub", "It has no owner_sub to exchange a token for, so its runs fail.", advice)
        elif not task.owner_id:
            yield warning("no_owner", "It has no owner, so only admins can see it.", advice)

    def _of_webhook(self, trigger: SealedWebhookTrigger) -> Iterator[Finding]:
        if trigger.provider not in self.providers:
            problem = f"Its provider, {trigger.provider}, is not enabled, so deliveries get 404."
            yield error("provider_not_enabled", problem, _WEBEX if trigger.provider == "webex" else _ENABLE)
        if trigger.uses_own_secret and not (trigger.has_secret or self.settings.webhook_secret):
            yield error(
                "no_secret",
                "It has no secret and WEBHOOK_SECRET is not set, so deliveries get 401.",
                "Save it again, and give the sender the secret that this makes.",
            )
        if trigger.secret and trigger.secret_envelope is None:
            yield warning("plaintext_secret", "Its secret is stored unencrypted.", "Save it again to encrypt it.")

    def _of_schedule(self, task: Task) -> Iterator[Finding]:
        try:
            timetable = timetable_of(task)
        except InvalidSchedule as reason:
            yield error("invalid_schedule", f"Its schedule cannot be used: {reason}.", "Edit the schedule.")
            return
        if timetable and (violation := self.schedules.violation(timetable)):
            yield error("too_frequent", f"It is not scheduled: {violation}.", "Edit the schedule or lower the minimum.")
        elif timetable and next(timetable.after(now()), None) is None:
            yield warning("schedule_ended", "Its last time has passed.", "Edit the schedule, or delete the task.")
        elif task.edits == 0 and isinstance(task.trigger, CronTrigger) and task.caipe_schedule is None:
            yield warning(
                "starts_firing",
                f"CAIPE's service could not read `{task.trigger.schedule}` and never fired it. This one can.",
                "Disable the task if it should not start firing.",
            )
        if task.caipe_schedule and (sentence := advice_on_days(task.caipe_schedule)):
            yield warning("surprising_days", f"It was saved as `{task.caipe_schedule}`, and keeps its days.", sentence)
