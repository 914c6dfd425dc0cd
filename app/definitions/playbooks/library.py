"""Checking playbooks, and finding the version that a reference means."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from pydantic import BaseModel

from app.agents.tools.grants import matches
from app.agents.tools.toolset import Toolset
from app.definitions.playbooks.models import Dependent, Draft, Playbook, PlaybookRef, Version
from app.definitions.playbooks.store import PlaybookStore, UnreadablePlaybook
from app.expressions.sandbox import Sandbox
from app.kit.clock import now
from app.kit.errors import BadRequest, FieldError, Invalid, concerning
from app.kit.etags import UNCONDITIONAL, Precondition
from app.kit.fields import same_json
from app.kit.identity.access import Ownership, Permission, require
from app.kit.identity.caller import Caller


class Unaccepted(BaseModel):
    """A playbook's latest version, which a task does not run yet because someone else published it."""

    playbook_id: str
    version: int
    published_by: str

    @property
    def ref(self) -> PlaybookRef:
        return PlaybookRef(id=self.playbook_id, version=self.version)


@dataclass(frozen=True)
class Offer:
    """What taking a task over would agree to, for its playbook and its fallback."""

    latest_versions: list[PlaybookRef]
    unaccepted: list[Unaccepted]


@dataclass(frozen=True)
class Library:
    store: PlaybookStore
    allowed_scopes: Collection[str]
    sandbox: Sandbox
    tools_of: Callable[[str], Toolset]  # by agent

    async def accessible(
        self,
        playbook_id: str,
        caller: Caller,
        expected: Precondition = UNCONDITIONAL,
        permission: Permission = Permission.VIEW,
    ) -> Playbook:
        playbook = await self.store.get(playbook_id)
        require(caller, permission, playbook.ownership, "playbook")
        expected.require(playbook.etag)
        return playbook

    async def next_version(self, playbook: Playbook, latest: Version | None, caller: Caller) -> Version:
        """What publishing would give. This stores nothing."""
        if problems := playbook.draft.find_problems():
            raise Invalid.of(problems)
        await self.check(playbook.draft, playbook.ownership)
        if latest and same_json(latest.definition, playbook.draft):
            return latest
        return Version(
            playbook_id=playbook.id,
            version=latest.version + 1 if latest else 1,
            definition=playbook.draft.finished(),
            published_by=caller.email,
            published_at=now(),
            team=playbook.team,
        )

    async def resolve(self, ref: PlaybookRef, task: Dependent) -> Version:
        """The version that the task runs. It runs in the name of the task's owner, so they must have agreed to it."""
        version = await self.published(ref, task.ownership)
        if version.accepted_by(task):
            return version
        if not ref.version and (earlier := await self.store.last_accepted(ref.id, task)):
            return await self.published(earlier.ref, task.ownership)
        raise BadRequest(
            f"{version.published_by} published version {version.version} of {version.definition.name!r}, "
            "and the task's owner has not agreed to it. Take the task over to run it."
        )

    async def in_use(self, task: Dependent, with_fallback: bool = True) -> list[Version]:
        """The versions of its playbook and its fallback that the task runs."""
        versions = [await self.resolve(task.playbook, task)] if task.playbook else []
        fallback = task.fallback or (versions[0].definition.fallback if versions else None)
        return [*versions, await self.resolve(fallback, task)] if fallback and with_fallback else versions

    async def unaccepted(self, task: Dependent) -> list[Unaccepted]:
        return (await self.on_offer(task)).unaccepted

    async def on_offer(self, task: Dependent, with_fallback: bool = True) -> Offer:
        latest: list[Version] = []
        with suppress(BadRequest):  # the task's check says what is wrong
            if task.playbook:
                latest.append(await self.published(task.playbook, task.ownership))
            if with_fallback and (fallback := task.fallback or (latest[0].definition.fallback if latest else None)):
                latest.append(await self.published(fallback, task.ownership))
        waiting = [Unaccepted(**vars(version)) for version in latest if not version.accepted_by(task)]
        return Offer([version.ref for version in latest] if waiting or task.team else [], waiting)

    async def published(self, ref: PlaybookRef, user: Ownership | None) -> Version:
        """The pinned version or the latest, if `user` may name the playbook. None is for what will not be run."""
        try:
            playbook = await self.store.find(ref.id)
            if playbook is None or (user and not playbook.serves(user)):
                whose = (
                    f"Neither the team {user.team} nor the owner has a" if user and user.team else "The owner has no"
                )
                raise BadRequest(f"{whose} playbook {ref.id!r}.")
            version = await self.store.version(ref)
        except UnreadablePlaybook as error:  # a run then fails with the cause, and does not block its queue
            raise BadRequest(str(error)) from None
        if version is None:
            number = f" {ref.version}" if ref.version else ""
            raise BadRequest(f"The playbook {playbook.draft.name!r} has no published version{number}.")
        self._check_scopes(version.definition)
        return version

    async def check_fallback(self, ref: PlaybookRef, task: Dependent) -> None:
        with concerning("fallback"):
            version = await self.resolve(ref, task)
            version.require_fit_as_fallback()
            self.require_granted(version.definition, tools=task.tools)

    async def check(self, draft: Draft, ownership: Ownership) -> None:
        self._check_scopes(draft)
        self.require_granted(draft)
        for index, step in enumerate(draft.steps):
            if step.output_schema and (flaw := await self.sandbox.flaw_in(step.output_schema, ownership.holder)):
                raise Invalid.of([FieldError(("steps", index, "output_schema"), flaw)])
        if draft.fallback:
            with concerning("fallback"):
                (await self.published(draft.fallback, ownership)).require_fit_as_fallback()

    def require_granted(
        self, draft: Draft, agent: str | None = None, tools: Collection[str] | None = None, *, read_only: bool = False
    ) -> None:
        """Each tool step's agent must have its tool. The other arguments are a task's, and no server is asked."""
        for index, step in enumerate(draft.steps):
            if not step.tool:
                continue
            its_agent = step.dynamic_agent_id or draft.dynamic_agent_id or agent
            granted = self.tools_of(its_agent or "")
            if its_agent and not granted.grant_of(step.tool):
                reason = f"AGENTS_FILE does not grant agent '{its_agent}' the tool {step.tool}"
            elif its_agent and not granted.narrowed(read_only=read_only or step.read_only).grant_of(step.tool):
                reason = f"{step.tool} is not a read tool, so read_only rules it out"
            elif tools is not None and not matches(step.tool, tools):
                reason = f"the task's tools leave out {step.tool}"
            else:
                continue
            with concerning("steps", index, "tool"):
                raise BadRequest(f"Step {step.name!r}: {reason}.")

    def _check_scopes(self, draft: Draft) -> None:
        for index, step in enumerate(draft.steps):
            if refused := [scope for scope in (step.scope or "").split() if scope not in self.allowed_scopes]:
                reason = f"the operator does not allow the scope {refused[0]!r} (STEP_SCOPES)"
                with concerning("steps", index, "scope"):
                    raise BadRequest(f"Step {step.name!r}: {reason}.")
