"""Putting back an earlier revision of a task, or version of a playbook. Either is an edit like any other."""

from typing import TypeVar

from pydantic import BaseModel, ValidationError

from app.control.playbooks import PlaybookEditor
from app.control.tasks.steering import TaskControl
from app.definitions.playbooks.models import Draft, Playbook, PlaybookRef, Version
from app.definitions.playbooks.store import PlaybookStore
from app.definitions.tasks.models import Saved, TaskInput
from app.kit.errors import Conflict, Invalid, NotFound
from app.kit.etags import Precondition
from app.kit.fields import pick, same_json
from app.kit.identity.access import Permission
from app.kit.identity.caller import Caller
from app.kit.validation import explain

Model = TypeVar("Model", bound=BaseModel)

# Going back to yesterday's prompt must not switch a task on, or give it to other people.
NOT_RESTORED = ("enabled", "team", "owner_id", "metadata")


async def restore_task(
    control: TaskControl, task_id: str, number: int, caller: Caller, expected: Precondition
) -> Saved:
    task = await control.tasks.accessible(task_id, caller, Permission.EDIT)
    expected.require(task.etag)
    revision = await control.tasks.revisions.get(task, number)
    try:
        given = TaskInput.model_validate(revision.definition)
    except ValidationError as error:  # CAIPE's service had fewer rules
        raise Invalid(f"Revision {number} is not a valid task: {explain(error.errors(), shape=TaskInput)}") from None
    whole = _all_set(given).model_copy(update=pick(task, NOT_RESTORED) | {"trigger": _all_set(given.trigger)})
    saved = await control.editor.update(task_id, whole, caller, _as_read(task.etag), action="restore_task")
    await control.sync.after_edit(task_id)
    return saved


async def restore_playbook(
    editor: PlaybookEditor, playbook_id: str, number: int, caller: Caller, expected: Precondition, *, discard: bool
) -> Playbook:
    """Into the draft. Unpublished changes are in no version, so they go only if the caller says so."""
    playbook = await editor.library.accessible(playbook_id, caller, expected)
    wanted = await version_of(editor.store, playbook_id, number)
    latest = await version_of(editor.store, playbook_id, None)
    if not (discard or any(same_json(playbook.draft, each.definition) for each in (wanted, latest))):
        raise Conflict("The draft has unpublished changes. Publish them first, or say that they may be discarded.")
    return await editor.update(playbook_id, Draft(**vars(wanted.definition)), caller, _as_read(playbook.etag))


async def version_of(store: PlaybookStore, playbook_id: str, number: int | None) -> Version:
    if version := await store.version(PlaybookRef(id=playbook_id, version=number)):
        return version
    raise NotFound("The playbook has no such version.")


def _all_set(model: Model) -> Model:
    """A revision leaves out defaults, and an edit would keep today's value of a field that it leaves out."""
    return model.model_copy(update=vars(model))


def _as_read(etag: str) -> Precondition:
    return Precondition(frozenset({etag}))
