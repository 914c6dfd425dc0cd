"""Going through a database with one direction's rules. It writes nothing, and needs no Temporal."""

import asyncio
from itertools import chain

from app.agents.agents_file import read_agents_file
from app.definitions.tasks.documents import StoredTask, UnreadableTask
from app.definitions.tasks.models import Task
from app.definitions.tasks.schedule_policy import SchedulePolicy
from app.definitions.tasks.store import TaskStore
from app.definitions.tasks.triggers import SealedWebhookTrigger
from app.kit.errors import Unavailable
from app.kit.secrets.vault import Vault
from app.kit.settings import Settings
from app.kit.storage.mongo import open_database
from app.ops.migration.caipe_0_6 import Caipe06Rules
from app.ops.migration.report import Finding, MigrationReport, error
from app.ops.migration.rollback import RollbackRules
from app.ops.migration.switch import SwitchRules
from app.runs.storage.counts import RunCounts
from app.senders.providers import enabled_providers

TASKS_AT_ONCE = 8  # each may need a call to KMS


async def check_database(settings: Settings, *, rollback: bool, from_0_6: bool | None) -> MigrationReport:
    """`from_0_6` is whether the other service is CAIPE 0.6.0, or None if nobody has said."""
    old = None if from_0_6 is False else Caipe06Rules(settings, certain=bool(from_0_6))
    named = read_agents_file(settings.agents_file).agents
    rules = (
        RollbackRules(settings, named, old)
        if rollback
        else SwitchRules(settings, enabled_providers(settings), SchedulePolicy.of(settings), named, old)
    )
    async with open_database(settings) as database:
        open_runs = await RunCounts(database).unfinished(caipes=not rollback)
        tasks = [stored async for stored in TaskStore(database).all_stored()]
    findings, vault = list(rules.of_service(open_runs)), Vault.of(settings)
    for start in range(0, len(tasks), TASKS_AT_ONCE):
        batch = tasks[start : start + TASKS_AT_ONCE]
        findings += chain(*await asyncio.gather(*(check_task(stored, rules, vault) for stored in batch)))
    return MigrationReport(len(tasks), findings)


async def check_task(stored: StoredTask, rules: SwitchRules | RollbackRules, vault: Vault) -> list[Finding]:
    try:
        task = stored.read()
    except UnreadableTask as reason:
        findings = [error("unreadable", f"{reason}.", "Repair the document in MongoDB, or delete it.")]
    else:
        findings = [*rules.of_task(task), *await _check_envelope(task, vault)]
    for finding in findings:
        finding.task_id, finding.owner_id = stored.id, stored.owner_id
        if not stored.enabled and finding.code not in rules.fatal_when_disabled:
            finding.severity, finding.problem = "warning", f"(disabled) {finding.problem}"
    return findings


async def _check_envelope(task: Task, vault: Vault) -> list[Finding]:
    if isinstance(task.trigger, SealedWebhookTrigger) and task.trigger.secret_envelope is not None:
        try:
            await vault.open(task.id, task.trigger.secret_envelope)
        except Unavailable as reason:
            advice = "Restore access to the key, or PUT the task with trigger.secret to seal the secret afresh."
            return [error("secret_not_opened", str(reason), advice)]
    return []
