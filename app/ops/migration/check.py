"""Going through a database with one direction's rules. It writes nothing, and needs no Temporal."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import pymongo

from app.agents.named.file import read_agents_file
from app.definitions.tasks.documents import UnreadableTask, read_task
from app.definitions.tasks.models import Task
from app.definitions.tasks.schedule_policy import SchedulePolicy
from app.definitions.tasks.triggers import SealedWebhookTrigger
from app.kit.errors import Unavailable
from app.kit.secrets.vault import Vault
from app.kit.settings import Settings
from app.kit.storage.mongo import Database, Document, open_database
from app.ops.migration.caipe_0_6 import Differences
from app.ops.migration.report import Finding, Report, error
from app.ops.migration.rollback import Rollback
from app.ops.migration.switch import Switch
from app.senders.providers import enabled_providers

TASKS_AT_ONCE = 8  # each may need a call to KMS


class Rules(Protocol):
    @property
    def open_runs(self) -> Document:
        """Selects the runs that the departing service has not finished."""

    @property
    def fatal_when_disabled(self) -> frozenset[str]:
        """The codes that stay errors for a disabled task. Its other errors are only warnings."""

    def of_service(self, open_runs: int) -> Iterator[Finding]: ...

    def of_task(self, task: Task) -> Iterator[Finding]: ...


async def check(settings: Settings, *, rollback: bool, from_0_6: bool | None) -> Report:
    """`from_0_6` is whether the other service is CAIPE 0.6.0, or None if nobody has said."""
    old = None if from_0_6 is False else Differences(settings, certain=bool(from_0_6))
    named = read_agents_file(settings.agents_file) if settings.agents_file else {}
    rules = (
        Rollback(settings, named, old)
        if rollback
        else Switch(settings, enabled_providers(settings), SchedulePolicy.of(settings), named, old)
    )
    async with open_database(settings) as database:
        return await Inspection(rules, Vault.of(settings)).of_database(database)


@dataclass(frozen=True)
class Inspection:
    rules: Rules
    vault: Vault

    async def of_database(self, database: Database) -> Report:
        with pymongo.timeout(600):  # this may have to read every run
            open_runs = await database.runs.count_documents(self.rules.open_runs)
        report = Report(tasks=0, findings=list(self.rules.of_service(open_runs)))
        documents = database.tasks.find(batch_size=100).sort("_id")
        while batch := await documents.to_list(TASKS_AT_ONCE):
            report.tasks += len(batch)
            for findings in await asyncio.gather(*map(self.of_document, batch)):
                report.findings += findings
        return report

    async def of_document(self, document: Document) -> list[Finding]:
        try:
            task = read_task(document)
        except UnreadableTask as reason:
            findings = [error("unreadable", f"{reason}.", "Repair the document in MongoDB, or delete it.")]
        else:
            findings = [*self.rules.of_task(task), *await self._of_envelope(task)]
        for finding in findings:
            finding.task_id = str(document["_id"])
            finding.owner_id = owner if isinstance(owner := document.get("owner_id"), str) else None
            if document.get("enabled") is False and finding.code not in self.rules.fatal_when_disabled:
                finding.severity, finding.problem = "warning", f"(disabled) {finding.problem}"
        return findings

    async def _of_envelope(self, task: Task) -> list[Finding]:
        if isinstance(task.trigger, SealedWebhookTrigger) and task.trigger.secret_envelope is not None:
            try:
                await self.vault.open(task.id, task.trigger.secret_envelope)
            except Unavailable as reason:
                advice = "Restore access to the key, or PUT the task with trigger.secret to seal the secret afresh."
                return [error("secret_not_opened", str(reason), advice)]
        return []
