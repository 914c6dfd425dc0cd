"""Making tasks and playbooks match a manifest."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter, ValidationError

from app.control.playbooks import PlaybookEditor
from app.control.tasks.consent import consent_notes
from app.control.tasks.editing import TaskEditor
from app.control.tasks.owners import take_over
from app.control.tasks.validation import require_agent
from app.definitions.playbooks.models import PlaybookDefinition, PlaybookRef
from app.definitions.tasks.documents import StoredTask
from app.definitions.tasks.models import Saved, Task
from app.definitions.tasks.schedule_policy import schedule_in_words, with_standard_schedule
from app.kit.errors import BadRequest, FieldError, Outdated, Refusal, Unavailable
from app.kit.etags import UNCONDITIONAL
from app.kit.fields import AgentId, pick, same_json
from app.kit.identity.access import Ownership, scope_of
from app.kit.identity.caller import Caller
from app.ops.manifests.lookup import Lookup, keys_of
from app.ops.manifests.models import Change, Manifest, Mistake, PlaybookEntry, TaskEntry, written_playbook, written_task

EntryT = TypeVar("EntryT", TaskEntry, PlaybookEntry)
TRIES = 10
MOST_TWINS = 3


@dataclass(frozen=True)
class Applier:
    editor: TaskEditor
    playbook_editor: PlaybookEditor
    caller: Caller
    manifest: Manifest
    _versions: list[PlaybookRef] = field(default_factory=list)  # what the playbooks' entries so far were published as
    _others: list[StoredTask] = field(default_factory=list)  # the tasks that the caller can see outside the manifest

    async def apply(self, planned: Sequence[Change] = ()) -> AsyncIterator[Change | Mistake]:
        """Playbooks first. An entry that refers to a refused one is skipped, so each mistake is reported once.

        `planned` is what a dry run found. A task that it found unchanged is not looked at again.
        """
        manifest, refused = self.manifest, set[str]()
        held = {(entry.key, Ownership(self.caller.email, entry.team).holder) for entry in manifest.tasks}
        visible = await self.editor.store.outlines(scope_of(self.caller))
        self._others.extend(each for each in visible if (each.key, each.ownership.holder) not in held)
        for index in _fallbacks_first(manifest.playbooks):
            playbook = manifest.playbooks[index]
            if playbook.fallback and playbook.fallback.id in refused:
                refused.add(playbook.key)
                continue
            for result in await _apply_entry(self._playbook, playbook, ("playbooks", index)):
                if isinstance(result, Mistake):
                    refused.add(playbook.key)
                yield result
        planned_tasks = [change for change in planned if change.kind == "task"]
        for index, task in enumerate(manifest.tasks):
            if planned_tasks and planned_tasks[index].action == "unchanged":
                yield planned_tasks[index]
            elif refused.isdisjoint(ref.id for ref in (task.playbook, task.fallback) if ref):
                for result in await _apply_entry(self._task, task, ("tasks", index)):
                    yield result

    async def _playbook(self, entry: PlaybookEntry) -> Change:
        editor, caller, key, team = self.playbook_editor, self.caller, entry.key, entry.team
        lookup = Lookup(editor.store, caller)
        fields = pick(entry, PlaybookDefinition.model_fields) | {"fallback": await self._by_id(entry.fallback, team)}
        wanted, stored = PlaybookDefinition(**fields), await lookup.entry(key, team)
        its_id = stored.id if stored else await lookup.new_id(key, team)
        latest = await editor.store.version(PlaybookRef(id=its_id))
        keys = await keys_of(editor.store, [wanted.fallback, latest.definition.fallback if latest else None])
        before = written_playbook(key, latest.definition, stored.team, keys) if stored and latest else None
        change = _change("playbook", its_id, before, written_playbook(key, wanted, team, keys))
        if change.action != "unchanged":
            if stored is None:
                stored = await editor.create(wanted, caller, chosen_id=its_id, team=team, key=key)
            elif (edited := not same_json(stored.draft, wanted)) or stored.team != team:
                if edited and (latest is None or not same_json(stored.draft, latest.definition)):
                    change.notes.append("This replaces a draft that was never published.")
                stored = await editor.update(its_id, wanted, caller, team=team)
            latest = await editor.publish(its_id, caller)
            broken, waiting = await editor.dependents.effects(latest, stored, caller)
            outside = {each.id for each in self._others}  # the rest are checked with their own entries
            change.notes += [
                f"This breaks the task {each.task_id}, which is not in these files: {each.reason}"
                for each in broken
                if each.task_id in outside
            ]
            change.notes += [
                f"The task {each.task_id}, of {each.owner_id}, keeps its version until someone takes it over."
                for each in waiting
                if each.task_id in outside
            ]
        assert latest
        self._versions.append(latest.ref)
        return change.model_copy(update={"version": latest.version})

    async def _task(self, entry: TaskEntry) -> Change:
        lookup = Lookup(self.editor.store, self.caller)
        references = {name: await self._by_id(getattr(entry, name), entry.team) for name in ("playbook", "fallback")}
        entry = entry.model_copy(update=references)
        stored = await lookup.entry(entry.key, entry.team)
        its_id = stored.id if stored else await lookup.new_id(entry.key, entry.team)
        short = not entry.dynamic_agent_id and bool(entry.agent)  # so that the diff spells the agent as the file does
        entry = with_standard_schedule(with_agent(entry, stored), its_id)
        refusal = _revocation(stored, entry) if stored and entry.enabled else None
        if refusal is not None:
            entry = entry.model_copy(update={"enabled": False})
        named = [*references.values(), *((stored.playbook, stored.fallback) if stored else ())]
        keys = await keys_of(self.playbook_editor.store, named)
        before = written_task(entry.key, stored, keys, short_agent=short) if stored else None
        change = _change("task", its_id, before, written_task(entry.key, entry, keys, short_agent=short))
        whole = entry.as_input()
        if stored is None:
            saved = await self.editor.create(whole, self.caller, its_id, key=entry.key)
            change.notes += _twin_notes(entry, self._others)
        else:
            saved = Saved(stored)
            if change.action == "update":
                if (
                    entry.enabled or stored.dynamic_agent_id or stored.playbook
                ):  # one that CAIPE left without can stay off
                    require_agent(whole)
                saved = await self.editor.update(
                    its_id, whole, self.caller, UNCONDITIONAL, stored.edits, seen=self._versions
                )
            if seen := await self._accepted_by_these_files(saved.task):
                # Only as it was read, or the caller would answer for an edit that they have not seen.
                taken = await take_over(self.editor, its_id, self.caller, UNCONDITIONAL, saved.task.edits, seen=seen)
                saved, change.action = Saved(taken.task, saved.webhook_setup), "update"
                change.notes.append("It now runs the version of its playbook that is in these files.")
            elif change.action == "unchanged" and (stored.playbook or stored.fallback):
                await self.editor.validator.check_work(stored, stored)  # the same manifest may just have changed them
            change.notes += _update_notes(stored, saved, self.caller)
        if refusal is not None:
            enable = f"`autonomous tasks enable {its_id}`"
            change.notes.append(f"It stays disabled until {enable}. Its agent refused it: {refusal}")
        if entry.llm_provider and change.action != "unchanged":
            change.notes.append("`llm_provider` has no effect. The agent decides on the model.")
        change.webhook_setup, change.schedule_description = saved.webhook_setup, schedule_in_words(saved.task)
        return change

    async def _accepted_by_these_files(self, task: Task) -> list[PlaybookRef]:
        """Its latest versions, if some wait and the caller has seen all of those in the files."""
        offer = await self.editor.playbooks.on_offer(task)
        seen = offer.unaccepted and all(each.ref in self._versions for each in offer.unaccepted)
        return offer.latest_versions if seen else []

    async def _by_id(self, ref: PlaybookRef | None, team: str | None) -> PlaybookRef | None:
        found = await Lookup(self.playbook_editor.store, self.caller).reference(ref.id, team) if ref else None
        return ref.model_copy(update={"id": found.id}) if ref and found else ref


async def _apply_entry(
    apply: Callable[[EntryT], Awaitable[Change]], entry: EntryT, at: tuple[str, int]
) -> Sequence[Change | Mistake]:
    """Retries if another writer got there first, so that the change reported is the change made."""
    for _ in range(TRIES):
        try:
            return [await apply(entry)]
        except Outdated:
            continue
        except Unavailable:
            raise
        except Refusal as refusal:
            mistakes = [Mistake.of(_as_written(error, entry), at) for error in refusal.errors]
            return mistakes or [Mistake(path=at, message=str(refusal))]
    return [Mistake(path=at, message="Someone else keeps editing it. Try again.")]


def _as_written(error: FieldError, entry: TaskEntry | PlaybookEntry) -> FieldError:
    if isinstance(entry, TaskEntry) and error.field == ("dynamic_agent_id",):
        return FieldError((entry.agent_field,), error.message)
    return error


def _change(
    kind: Literal["task", "playbook"], its_id: str, before: dict[str, Any] | None, after: dict[str, Any]
) -> Change:
    same = same_json(before, after)
    action: Literal["create", "update", "unchanged"] = "unchanged" if same else "update" if before else "create"
    return Change(kind=kind, key=after["key"], id=its_id, action=action, before=before, after=after)


def with_agent(entry: TaskEntry, stored: Task | None) -> TaskEntry:
    """`agent` is short for `dynamic_agent_id`, unless it only repeats what an early CAIPE stored, as an export does."""
    repeats = stored and stored.agent == entry.agent and stored.dynamic_agent_id in (None, entry.dynamic_agent_id)
    if not entry.agent or repeats:
        return entry
    if entry.dynamic_agent_id not in (None, entry.agent):
        raise BadRequest("agent: is short for dynamic_agent_id, which names another. Give only one.")
    try:
        agent_id = TypeAdapter(AgentId).validate_python(entry.agent)
    except ValidationError:
        raise BadRequest("agent: must be an agent's id, as `autonomous agents list` shows it.") from None
    return entry.model_copy(update={"agent": None, "dynamic_agent_id": agent_id})


def _revocation(stored: Task, entry: TaskEntry) -> str | None:
    """Why the task must stay disabled, if revoked access disabled it and the entry names the same agent."""
    ack, agents = stored.last_ack, ["dynamic_agent_id", "playbook"]
    if stored.enabled or pick(stored, agents) != pick(entry, agents):
        return None
    return ack.ack_detail if ack and ack.ack_status == "failed" else None


def _twin_notes(entry: TaskEntry, others: Sequence[StoredTask]) -> list[str]:
    twins = [each for each in others if each.key == entry.key or each.name.casefold() == entry.name.casefold()]
    return [_twin_note(entry, each) for each in twins[:MOST_TWINS]]


def _twin_note(entry: TaskEntry, twin: StoredTask) -> str:
    team, shared = twin.ownership.team, "key" if twin.key == entry.key else "name"
    whose = f"the team {team}" if team else twin.owner_id
    advice = f" To mean that one, write `team: {team}` and `key: {twin.key}`." if team else ""
    return f"This makes a twin of {twin.id}, which has the same {shared} and belongs to {whose}. Both will run.{advice}"


def _update_notes(stored: Task, saved: Saved, caller: Caller) -> Iterator[str]:
    if not caller.read_only:
        yield from consent_notes(stored, saved.task)
    elif saved.task.workspace != stored.workspace:
        yield f"Its runs will act as whoever applies this. Today they act as {stored.owner_id}."
    if saved.task.enabled and not stored.enabled:
        yield "This enables a task that is disabled. To keep it off, write `enabled: false`."
    before, after = stored.trigger, saved.task.trigger
    if before.type != "webhook":
        return
    if after.type != "webhook":
        yield "This discards its webhook secret."
    elif saved.webhook_setup is not None:
        yield "This makes a new webhook secret. The present one stops working: give its senders the new one."
    elif (before.secret_name, before.client_id) != (after.secret_name, after.client_id):
        yield "This changes how senders are verified. Their present secret or token stops working, and gets 401."


def _fallbacks_first(playbooks: Sequence[PlaybookEntry]) -> list[int]:
    """Positions, each after that of its fallback. A cycle, which only stored playbooks can form, is cut anywhere."""
    position = {playbook.key: index for index, playbook in enumerate(playbooks)}

    def chain(index: int | None) -> Iterator[int]:
        while index is not None and (playbook := unseen.pop(index, None)):
            yield index
            index = position.get(playbook.fallback.id) if playbook.fallback else None

    unseen = dict(enumerate(playbooks))
    return [index for start in range(len(playbooks)) for index in reversed([*chain(start)])]
