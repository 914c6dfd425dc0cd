"""Writing and publishing playbooks, and finding the version that a reference means."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from app.definitions.playbooks.documents import UnreadablePlaybook
from app.definitions.playbooks.models import Draft, Origin, Playbook, PlaybookRef, Version
from app.definitions.playbooks.store import PlaybookStore
from app.kit.clock import now
from app.kit.comparing import same_json
from app.kit.errors import BadRequest, Conflict, Invalid, Outdated, concerning
from app.kit.etags import UNCONDITIONAL, Precondition
from app.kit.idempotency import KeyedRequest
from app.kit.identity.caller import Caller
from app.kit.ids import candidate_ids
from app.kit.stored import keeping_unknown


@dataclass(frozen=True)
class Library:
    store: PlaybookStore
    allowed_scopes: Collection[str]

    async def accessible(self, playbook_id: str, caller: Caller, expected: Precondition = UNCONDITIONAL) -> Playbook:
        playbook = await self.store.get(playbook_id)
        caller.require_access(playbook.owner_id)
        expected.require(playbook.etag)
        return playbook

    async def create(
        self,
        draft: Draft,
        caller: Caller,
        cloned_from: Origin | None = None,
        chosen_id: str | None = None,
        *,
        request: KeyedRequest | None = None,
    ) -> Playbook:
        for playbook_id in [chosen_id] if chosen_id else candidate_ids(draft.name, "playbook"):
            if request:
                if first := await self.store.created_by(request.id):
                    return first
                request.require_unanswered()
            await self._check(draft, caller.email)
            playbook = Playbook(
                id=playbook_id,
                owner_id=caller.email,
                draft=draft,
                cloned_from=cloned_from,
                updated_at=now(),
                request_id=request.id if request else None,
            )
            if await self.store.insert(playbook):
                return playbook
        raise Outdated("Too many playbooks have this name. Choose another.")

    async def update(
        self, playbook_id: str, draft: Draft, caller: Caller, expected: Precondition = UNCONDITIONAL
    ) -> Playbook:
        while True:
            stored = await self.accessible(playbook_id, caller, expected)
            await self._check(draft, stored.owner_id)
            playbook = stored.edited(keeping_unknown(draft, stored.draft))
            with suppress(Outdated):
                await self.store.replace(playbook)
                return playbook

    async def publish(self, playbook_id: str, caller: Caller, expected: Precondition = UNCONDITIONAL) -> Version:
        """A draft that has not changed since it was last published gives that version again."""
        while True:
            # Read before the draft: if a newer draft is published meanwhile, it takes the number and we look again.
            latest = await self.store.version(PlaybookRef(id=playbook_id))
            version = await self.next_version(await self.accessible(playbook_id, caller, expected), latest, caller)
            if version is latest or await self.store.add_version(version):
                return version

    async def next_version(self, playbook: Playbook, latest: Version | None, caller: Caller) -> Version:
        """What publishing would give. This stores nothing."""
        if problems := playbook.draft.find_problems():
            raise Invalid.of(problems)
        await self._check(playbook.draft, playbook.owner_id)
        if latest and same_json(latest.definition, playbook.draft):
            return latest
        return Version(
            playbook_id=playbook.id,
            version=latest.version + 1 if latest else 1,
            definition=playbook.draft.finished(),
            published_by=caller.email,
            published_at=now(),
        )

    async def delete(self, playbook_id: str, caller: Caller, expected: Precondition = UNCONDITIONAL) -> None:
        while True:
            playbook = await self.accessible(playbook_id, caller, expected)
            if users := await self.store.users(playbook_id):
                raise Conflict(f"The playbook is in use by {', '.join(users[:10])}.")
            with suppress(Outdated):
                return await self.store.delete(playbook)

    async def resolve(self, ref: PlaybookRef, owner_id: str | None) -> Version:
        """Only the owner's own: whoever can edit a playbook decides what is done in the name of the task's owner."""
        try:
            playbook = await self.store.find(ref.id)
            if playbook is None or playbook.owner_id.lower() != (owner_id or "").lower():
                raise BadRequest(f"The owner has no playbook {ref.id!r}.")
            version = await self.store.version(ref)
        except UnreadablePlaybook as error:  # a run then fails with the cause, and does not block its line
            raise BadRequest(str(error)) from None
        if version is None:
            raise BadRequest(
                f"The playbook {ref.id!r} has no published version{f' {ref.version}' if ref.version else ''}."
            )
        self._check_scopes(version.definition)
        return version

    async def copy_for(self, owner_id: str, ref: PlaybookRef, *, with_fallback: bool = True) -> PlaybookRef:
        """For a hand-over: the version in use, as a playbook that the last owner can no longer change."""
        playbook, version = await self.store.find(ref.id), await self.store.version(ref)
        if not (playbook and version) or playbook.owner_id.lower() == owner_id.lower():
            return ref
        fallback = version.definition.fallback if with_fallback else None  # a fallback's own never runs
        fallback = fallback and await self.copy_for(owner_id, fallback, with_fallback=False)
        owner = Caller(owner_id, None, is_admin=False)
        copy = await self.create(version.definition.model_copy(update={"fallback": fallback}), owner)
        published = await self.publish(copy.id, owner)
        return published.ref if ref.version else PlaybookRef(id=copy.id)

    async def check_fallback(self, ref: PlaybookRef, owner_id: str | None) -> None:
        with concerning("fallback"):
            (await self.resolve(ref, owner_id)).require_fit_as_fallback()

    async def _check(self, draft: Draft, owner_id: str) -> None:
        self._check_scopes(draft)
        if draft.fallback:
            await self.check_fallback(draft.fallback, owner_id)

    def _check_scopes(self, draft: Draft) -> None:
        for index, step in enumerate(draft.steps):
            if refused := [scope for scope in (step.scope or "").split() if scope not in self.allowed_scopes]:
                with concerning("steps", index, "scope"):
                    raise BadRequest(
                        f"Step {step.name!r}: the operator does not allow the scope {refused[0]!r} (STEP_SCOPES)."
                    )
