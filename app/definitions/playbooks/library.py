"""Checking playbooks, and finding the version that a reference means."""

from collections.abc import Collection
from dataclasses import dataclass

from app.definitions.playbooks.models import Draft, Playbook, PlaybookRef, Version
from app.definitions.playbooks.store import PlaybookStore, UnreadablePlaybook
from app.expressions.sandbox import Sandbox
from app.kit.clock import now
from app.kit.errors import BadRequest, FieldError, Invalid, concerning
from app.kit.etags import UNCONDITIONAL, Precondition
from app.kit.fields import same_json
from app.kit.identity.caller import Caller


@dataclass(frozen=True)
class Library:
    store: PlaybookStore
    allowed_scopes: Collection[str]
    sandbox: Sandbox

    async def accessible(self, playbook_id: str, caller: Caller, expected: Precondition = UNCONDITIONAL) -> Playbook:
        playbook = await self.store.get(playbook_id)
        caller.require_access(playbook.owner_id)
        expected.require(playbook.etag)
        return playbook

    async def next_version(self, playbook: Playbook, latest: Version | None, caller: Caller) -> Version:
        """What publishing would give. This stores nothing."""
        if problems := playbook.draft.find_problems():
            raise Invalid.of(problems)
        await self.check(playbook.draft, playbook.owner_id)
        if latest and same_json(latest.definition, playbook.draft):
            return latest
        return Version(
            playbook_id=playbook.id,
            version=latest.version + 1 if latest else 1,
            definition=playbook.draft.finished(),
            published_by=caller.email,
            published_at=now(),
        )

    async def resolve(self, ref: PlaybookRef, owner_id: str | None) -> Version:
        """Only the owner's own: whoever can edit a playbook decides what is done in the name of the task's owner."""
        try:
            playbook = await self.store.find(ref.id)
            if playbook is None or playbook.owner_id.lower() != (owner_id or "").lower():
                raise BadRequest(f"The owner has no playbook {ref.id!r}.")
            version = await self.store.version(ref)
        except UnreadablePlaybook as error:  # a run then fails with the cause, and does not block its queue
            raise BadRequest(str(error)) from None
        if version is None:
            number = f" {ref.version}" if ref.version else ""
            raise BadRequest(f"The playbook {playbook.draft.name!r} has no published version{number}.")
        self._check_scopes(version.definition)
        return version

    async def check_fallback(self, ref: PlaybookRef, owner_id: str | None) -> None:
        with concerning("fallback"):
            (await self.resolve(ref, owner_id)).require_fit_as_fallback()

    async def check(self, draft: Draft, owner_id: str) -> None:
        self._check_scopes(draft)
        for index, step in enumerate(draft.steps):
            if step.output_schema and (flaw := await self.sandbox.flaw_in(step.output_schema, owner_id)):
                raise Invalid.of([FieldError(("steps", index, "output_schema"), flaw)])
        if draft.fallback:
            await self.check_fallback(draft.fallback, owner_id)

    def _check_scopes(self, draft: Draft) -> None:
        for index, step in enumerate(draft.steps):
            if refused := [scope for scope in (step.scope or "").split() if scope not in self.allowed_scopes]:
                reason = f"the operator does not allow the scope {refused[0]!r} (STEP_SCOPES)"
                with concerning("steps", index, "scope"):
                    raise BadRequest(f"Step {step.name!r}: {reason}.")
