"""Making one owner's tasks and playbooks match a manifest."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter, ValidationError

from app.control.playbooks import PlaybookEditor
from app.control.tasks.editing import TaskEditor, require_agent
from app.definitions.keys import derived_id, key_of, new_id
from app.definitions.playbooks.models import Playbook, PlaybookDefinition, PlaybookRef
from app.definitions.tasks.models import Saved, Task
from app.definitions.tasks.schedule_policy import schedule_in_words, with_standard_schedule
from app.kit.errors import BadRequest, Conflict, Outdated, Refusal, Unavailable
from app.kit.etags import UNCONDITIONAL
from app.kit.fields import AgentId, pick, same_json
from app.kit.identity.caller import Caller
from app.ops.manifests.models import Change, Manifest, Mistake, PlaybookEntry, TaskEntry, written_playbook, written_task

EntryT = TypeVar("EntryT", TaskEntry, PlaybookEntry)
OwnedT = TypeVar("OwnedT", Task, Playbook)
TRIES = 10


@dataclass(frozen=True)
class Applier:
    editor: TaskEditor
    playbook_editor: PlaybookEditor
    caller: Caller

    async def apply(self, manifest: Manifest) -> AsyncIterator[Change | Mistake]:
        """Playbooks first. An entry that refers to a refused one is skipped, so each mistake is reported once."""
        refused: set[str] = set()
        for index in _fallbacks_first(manifest.playbooks):
            playbook = manifest.playbooks[index]
            if playbook.fallback and playbook.fallback.id in refused:
                refused.add(playbook.key)
                continue
            apply_playbook = partial(self._playbook, task_keys={task.key for task in manifest.tasks})
            for result in await _apply_entry(apply_playbook, playbook, ("playbooks", index)):
                if isinstance(result, Mistake):
                    refused.add(playbook.key)
                yield result
        for index, task in enumerate(manifest.tasks):
            if refused.isdisjoint(ref.id for ref in (task.playbook, task.fallback) if ref):
                for result in await _apply_entry(self._task, task, ("tasks", index)):
                    yield result

    async def _playbook(self, entry: PlaybookEntry, task_keys: Collection[str]) -> Change:
        """The tasks with these keys are in the manifest, and are checked later."""
        owner = self.caller.email
        fields = pick(entry, PlaybookDefinition.model_fields) | {"fallback": await self._by_id(entry.fallback)}
        wanted = PlaybookDefinition(**fields)
        stored = await self._own(self.playbook_editor.store.find, entry.key)
        its_id = stored.id if stored else new_id(entry.key, owner)
        latest = await self.playbook_editor.store.version(PlaybookRef(id=its_id))
        before = written_playbook(entry.key, latest.definition, owner) if latest else None
        change = _change("playbook", its_id, before, written_playbook(entry.key, wanted, owner))
        if change.action != "unchanged":
            if stored is None:
                await self.playbook_editor.create(wanted, self.caller, chosen_id=its_id)
            elif not same_json(stored.draft, wanted):
                if latest is None or not same_json(stored.draft, latest.definition):
                    change.notes.append("This replaces a draft that was never published.")
                await self.playbook_editor.update(its_id, wanted, self.caller)
            latest = await self.playbook_editor.publish(its_id, self.caller)
            change.notes += [
                f"This breaks the task {each.task_id}, which is not in these files: {each.reason}"
                for each in await self.playbook_editor.dependents.broken_by(latest, owner)
                if key_of(each.task_id, owner) not in task_keys
            ]
        return change.model_copy(update={"version": latest and latest.version})

    async def _task(self, entry: TaskEntry) -> Change:
        owner = self.caller.email
        references = {name: await self._by_id(getattr(entry, name)) for name in ("playbook", "fallback")}
        entry = entry.model_copy(update=references)
        stored = await self._own(self.editor.store.find, entry.key)
        its_id = stored.id if stored else new_id(entry.key, owner)
        entry = with_standard_schedule(_with_agent(entry, stored), its_id)
        refusal = _revocation(stored, entry) if stored and entry.enabled else None
        if refusal is not None:
            entry = entry.model_copy(update={"enabled": False})
        before = written_task(entry.key, stored, owner) if stored else None
        change = _change("task", its_id, before, written_task(entry.key, entry, owner))
        whole = entry.as_input()
        if stored is None:
            saved = await self.editor.create(whole, self.caller, its_id)
        elif change.action == "update":
            if entry.enabled or stored.dynamic_agent_id or stored.playbook:  # one that CAIPE left without can stay off
                require_agent(whole)
            saved = await self.editor.update(its_id, whole, self.caller, UNCONDITIONAL, stored.revision)
            change.notes += _update_notes(stored, saved)
        else:
            saved = Saved(stored)
            if stored.playbook or stored.fallback:  # which the same manifest may just have changed
                await self.editor.check_work(stored, stored)
        if refusal is not None:
            enable = f"`autonomous tasks enable {its_id}`"
            change.notes.append(f"It stays disabled until {enable}. Its agent refused it: {refusal}")
        if entry.llm_provider and change.action != "unchanged":
            change.notes.append("`llm_provider` has no effect. The agent decides on the model.")
        change.webhook_setup, change.schedule_description = saved.webhook_setup, schedule_in_words(saved.task)
        return change

    async def _by_id(self, ref: PlaybookRef | None) -> PlaybookRef | None:
        found = await self._own(self.playbook_editor.store.find, ref.id) if ref else None
        return ref.model_copy(update={"id": found.id}) if ref and found else ref

    async def _own(self, find: Callable[[str], Awaitable[OwnedT | None]], key: str) -> OwnedT | None:
        """Never another owner's, not even for an admin."""
        if found := await find(derived_id(key, self.caller.email)):
            if not self.caller.owns(found.owner_id):
                raise Conflict("key: what had this key was handed to another owner. Choose a new key.")
            return found
        found = await find(key)
        return found if found and self.caller.owns(found.owner_id) else None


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
            return [Mistake.of(error, at) for error in refusal.errors] or [Mistake(path=at, message=str(refusal))]
    return [Mistake(path=at, message="Someone else keeps editing it. Try again.")]


def _change(
    kind: Literal["task", "playbook"], its_id: str, before: dict[str, Any] | None, after: dict[str, Any]
) -> Change:
    same = same_json(before, after)
    action: Literal["create", "update", "unchanged"] = "unchanged" if same else "update" if before else "create"
    return Change(kind=kind, key=after["key"], id=its_id, action=action, before=before, after=after)


def _with_agent(entry: TaskEntry, stored: Task | None) -> TaskEntry:
    """`agent` is short for `dynamic_agent_id`, unless it only repeats what an early CAIPE stored, as an export does."""
    if not entry.agent or (stored and stored.agent == entry.agent):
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


def _update_notes(stored: Task, saved: Saved) -> Iterator[str]:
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
