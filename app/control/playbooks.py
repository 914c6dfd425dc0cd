"""Writing, publishing and deleting playbooks."""

from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, replace
from types import EllipsisType
from typing import Any

from app.control.audit import AuditEntry, AuditTrail, NoAudit
from app.definitions.playbooks.library import Library
from app.definitions.playbooks.models import Draft, Playbook, PlaybookRef, TemplateRef, Version
from app.definitions.playbooks.steps import Step
from app.definitions.playbooks.store import PlaybookStore
from app.definitions.tasks.dependents import Dependents, describe
from app.kit.clock import now
from app.kit.diffs import edited_fields
from app.kit.errors import Conflict, Outdated
from app.kit.etags import UNCONDITIONAL, Precondition
from app.kit.idempotency import KeyedRequest
from app.kit.identity.access import Ownership, Permission, Scope, require, require_member
from app.kit.identity.caller import Caller
from app.kit.ids import candidate_ids
from app.kit.stored import keeping_unknown


@dataclass(frozen=True)
class PlaybookEditor:
    store: PlaybookStore
    library: Library
    dependents: Dependents
    audit: AuditTrail

    async def create(
        self,
        draft: Draft,
        caller: Caller,
        cloned_from: TemplateRef | None = None,
        chosen_id: str | None = None,
        *,
        team: str | None = None,
        key: str = "",
        request: KeyedRequest | None = None,
    ) -> Playbook:
        require_member(caller, team)
        for playbook_id in [chosen_id] if chosen_id else candidate_ids(draft.name, "playbook"):
            if not chosen_id and await self.audit.mentions(playbook_id=playbook_id):
                continue  # its team would see the record of a deleted playbook
            if request:
                if first := await self.store.created_by(request.id):
                    require(caller, Permission.VIEW, first.ownership, "playbook")
                    return first
                request.require_unanswered()
            await self.library.check(draft, Ownership(caller.email, team))
            playbook = Playbook(
                id=playbook_id,
                owner_id=caller.email,
                team=team,
                key=key,
                draft=draft,
                cloned_from=cloned_from,
                updated_at=now(),
                request_id=request.id if request else None,
            )
            action = "clone_template" if cloned_from else "create_playbook"
            subject = playbook.request_id or playbook_id  # a retry of the request may choose another id
            async with self.audit.recording(caller, action, [caller.email], subject, playbook_id=playbook_id) as entry:
                entry.confirmed = await self.store.insert(playbook)
            if entry.confirmed:
                return playbook
        raise Outdated("Too many playbooks have this name. Choose another.")

    async def update(
        self,
        playbook_id: str,
        draft: Draft,
        caller: Caller,
        expected: Precondition = UNCONDITIONAL,
        team: str | EllipsisType | None = ...,
    ) -> Playbook:
        """Without `team`, it stays where it is."""
        while True:
            stored = await self.library.accessible(playbook_id, caller, expected, Permission.EDIT)
            playbook = stored.edited(keeping_unknown(draft, stored.draft))
            if team is not ... and team != stored.team:
                playbook.team = team
                await self._require_movable(stored, playbook, caller)
            await self.library.check(draft, playbook.ownership)
            fields = edited_fields(*(each.draft.model_dump() | {"team": each.team} for each in (stored, playbook)))
            with suppress(Outdated):
                async with self._recording(caller, "update_playbook", stored, fields=fields) as entry:
                    await self.store.replace(playbook)
                    entry.confirmed = bool(fields)
                return playbook

    async def publish(self, playbook_id: str, caller: Caller, expected: Precondition = UNCONDITIONAL) -> Version:
        """A draft that has not changed since it was last published gives that version again."""
        while True:
            # Read before the draft: if a newer draft is published meanwhile, it takes the number and we look again.
            latest = await self.store.version(PlaybookRef(id=playbook_id))
            playbook = await self.library.accessible(playbook_id, caller, expected, Permission.EDIT)
            if (version := await self.library.next_version(playbook, latest, caller)) is not latest:
                async with self._recording(caller, "publish_playbook", playbook) as entry:
                    entry.confirmed = await self.store.add_version(version)
                if not entry.confirmed:
                    continue
            await self.dependents.recheck(version, playbook)
            return version

    async def take_over(self, playbook_id: str, caller: Caller, expected: Precondition) -> Playbook:
        """So that whoever made a team's playbook does not keep it after leaving the team."""
        while True:
            stored = await self.library.accessible(playbook_id, caller, expected, Permission.EDIT)
            if caller.owns(stored.owner_id):
                return stored
            if not stored.team:
                raise Conflict("Only a team's playbook can be taken over.")
            playbook = stored.edited(stored.draft).model_copy(update={"owner_id": caller.email})
            await self._require_still_serves(playbook, caller)
            with suppress(Outdated):
                async with self._recording(caller, "take_over_playbook", stored, fields=["owner_id"]) as entry:
                    await self.store.replace(playbook)
                    entry.confirmed = True
                return playbook

    async def delete(self, playbook_id: str, caller: Caller, expected: Precondition = UNCONDITIONAL) -> None:
        while True:
            playbook = await self.library.accessible(playbook_id, caller, expected, Permission.EDIT)
            if users := await self.dependents.users(playbook_id):
                raise Conflict(f"The playbook is in use by {describe(users, caller)}.")
            with suppress(Outdated):
                async with self._recording(caller, "delete_playbook", playbook) as entry:
                    await self.store.delete(playbook)
                    entry.confirmed = True
                await self.audit.leave_to(playbook.team, playbook_id=playbook_id)
                return

    async def copy_for(self, user: Ownership, ref: PlaybookRef, *, with_fallback: bool = True) -> PlaybookRef:
        """For a hand-over: the version in use, as a playbook that the last owner can no longer change."""
        playbook, version = await self.store.find(ref.id), await self.store.version(ref)
        if not (playbook and version) or playbook.serves(user):
            return ref
        fallback = version.definition.fallback if with_fallback else None  # a fallback's own never runs
        fallback = fallback and await self.copy_for(user, fallback, with_fallback=False)
        owner = Caller(user.owner_id or "", None, False, Scope.of(user).teams)
        editor = replace(self, audit=NoAudit(self.audit))
        key = "" if playbook.key == playbook.id or await self._with_key(playbook.key, user) else playbook.key
        steps = [_without_approvers(step) for step in version.definition.steps]
        draft = version.definition.model_copy(update={"fallback": fallback, "steps": steps})
        copy = await editor.create(draft, owner, team=user.team, key=key)
        published = await editor.publish(copy.id, owner)
        return published.ref if ref.version else PlaybookRef(id=copy.id)

    async def _require_movable(self, stored: Playbook, moved: Playbook, caller: Caller) -> None:
        require(caller, Permission.TRANSFER, stored.ownership, "playbook")
        require_member(caller, moved.team)
        if other := await self._with_key(moved.key, moved.ownership):
            whose = moved.team or moved.owner_id
            raise Conflict(f"team: {whose} already has a playbook with the key {moved.key!r}: {other.id}.")
        await self._require_still_serves(moved, caller)

    async def _require_still_serves(self, changed: Playbook, caller: Caller) -> None:
        if stranded := [user for user in await self.dependents.users(changed.id) if not changed.serves(user.ownership)]:
            raise Conflict(f"The playbook is in use by {describe(stranded, caller)}, which would lose it.")

    async def _with_key(self, key: str, among: Ownership) -> Playbook | None:
        found = await self.store.keyed(key, Scope.of(among))
        return next((each for each in found if each.ownership.holder == among.holder), None)

    def _recording(
        self, caller: Caller, action: str, playbook: Playbook, **facts: Any
    ) -> AbstractAsyncContextManager[AuditEntry]:
        return self.audit.recording(
            caller, action, [playbook.owner_id], playbook.id, playbook.updated_at, playbook_id=playbook.id, **facts
        )


def _without_approvers(step: Step) -> Step:
    """They were the last owner's choice."""
    gate = step.approval and step.approval.model_copy(update={"approvers": []})
    return step.model_copy(update={"approval": gate})
