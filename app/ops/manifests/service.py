"""Applying a manifest: all of it as a dry run first, and then for real."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pymongo.errors import PyMongoError

from app.control.audit import NoAudit
from app.control.playbooks import PlaybookEditor
from app.control.tasks.steering import TaskControl
from app.control.tasks.writing import TaskWriter
from app.definitions.tasks.dependents import Dependents
from app.kit.errors import Conflict, NotFound, Refusal
from app.kit.identity.caller import Caller
from app.kit.ids import digest
from app.kit.storage.mongo import Database
from app.ops.manifests.applying import Applier
from app.ops.manifests.dry_run import DryRunPlaybookStore, DryRunTaskStore
from app.ops.manifests.exporting import export
from app.ops.manifests.models import Applied, Change, InvalidManifest, Manifest, Mistake
from app.ops.manifests.pruning import deletions

_CHECK_WORDS = {"failed": "It cannot use its agent", "warn": "Its check warns", "pending": "Its check goes on"}


@dataclass(frozen=True)
class Manifests:
    database: Database
    tasks: TaskControl
    playbook_editor: PlaybookEditor

    async def apply(
        self, manifest: Manifest, caller: Caller, *, dry_run: bool, prune: bool = False, shown: str | None = None
    ) -> Applied:
        """Raises `InvalidManifest`, and changes nothing, if the dry run finds a mistake.

        `shown` is the `prune_digest` of a dry run. Nothing is done if what would be deleted has changed since.
        """
        planned = await self._dry_run(manifest, caller)
        doomed = await deletions(self.playbook_editor.dependents, manifest, planned, caller) if prune else []
        prune_digest = digest([(each.kind, each.id) for each in doomed]) if prune else None
        if shown not in (None, prune_digest):
            raise Conflict("What would be deleted has changed since it was shown, so nothing was done. Apply again.")
        if dry_run or all(change.action == "unchanged" for change in planned + doomed):
            return Applied(dry_run=dry_run, changes=planned + doomed, prune_digest=prune_digest)
        return await self._apply(manifest, caller, planned, doomed)

    async def export(self, caller: Caller, team: str | None) -> dict[str, list[Any]]:
        return await export(self.tasks.tasks, self.playbook_editor.store, caller, team)

    async def _dry_run(self, manifest: Manifest, caller: Caller) -> list[Change]:
        tasks = DryRunTaskStore(self.database, {entry.key for entry in manifest.tasks})
        playbooks = DryRunPlaybookStore(self.database)
        library = replace(self.playbook_editor.library, store=playbooks)
        audit = NoAudit(self.playbook_editor.audit)
        validator, writer = replace(self.tasks.editor.validator, playbooks=library), TaskWriter(tasks, audit)
        editor = replace(self.tasks.editor, store=tasks, validator=validator, playbooks=library, writer=writer)
        playbook_editor = PlaybookEditor(playbooks, library, Dependents(tasks, playbooks), audit)
        results = [result async for result in Applier(editor, playbook_editor, caller, manifest).apply()]
        if mistakes := [result for result in results if isinstance(result, Mistake)]:
            raise InvalidManifest(mistakes)
        return [result.model_copy(update={"webhook_setup": None}) for result in results if isinstance(result, Change)]

    async def _apply(self, manifest: Manifest, caller: Caller, planned: list[Change], doomed: list[Change]) -> Applied:
        """If it has to stop part-way, it still tells what it did, since that includes secrets that are shown once."""
        applied = Applied(dry_run=False, changes=[])
        checks = []  # each runs while the next tasks are stored
        try:
            async for result in Applier(self.tasks.editor, self.playbook_editor, caller, manifest).apply(planned):
                if isinstance(result, Mistake):
                    applied.stopped = f"{'.'.join(map(str, result.path))}: {result.message}"
                    break
                applied.changes.append(result)
                if result.kind == "task" and result.action != "unchanged":
                    checks.append(asyncio.create_task(self._sync_and_check(result)))
            for change in () if applied.stopped else doomed:
                with suppress(NotFound):  # someone else's apply got there first
                    await (self.tasks if change.kind == "task" else self.playbook_editor).delete(change.id, caller)
                applied.changes.append(change)
        except Refusal as reason:
            applied.stopped = str(reason)
        except PyMongoError:
            applied.stopped = "MongoDB is unavailable."
        await asyncio.gather(*checks)
        return applied

    async def _sync_and_check(self, change: Change) -> None:
        """A misspelt agent or tool is no reason to refuse a task, but its owner should hear of it now."""
        await self.tasks.sync.after_edit(change.id)
        with suppress(PyMongoError):
            ack = await self.tasks.sync.checked(change.id)
            if ack and ack.ack_status in _CHECK_WORDS and not any(ack.ack_detail in note for note in change.notes):
                change.notes.append(f"{_CHECK_WORDS[ack.ack_status]}: {ack.ack_detail}")
