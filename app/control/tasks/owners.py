"""Giving a task another owner: a member takes it over, or an admin hands it over."""

from app.control.tasks.consent import consent_notes, hand_over_notes, taken_over
from app.control.tasks.editing import TaskEditor, require_editable
from app.definitions.playbooks.library import Library
from app.definitions.playbooks.models import PlaybookRef
from app.definitions.tasks.models import NewOwner, Pause, Saved, Task
from app.kit.clock import now
from app.kit.errors import Conflict, PreconditionFailed
from app.kit.etags import Precondition
from app.kit.fields import pick
from app.kit.identity.caller import Caller


async def take_over(
    editor: TaskEditor,
    task_id: str,
    caller: Caller,
    expected: Precondition,
    edits: int | None = None,
    *,
    seen: list[PlaybookRef] | None = None,
) -> Saved:
    """`seen` are the latest versions of its playbooks as the caller read them."""
    notes = list[str]()

    async def change(stored: Task) -> Task:
        nonlocal notes
        require_editable(stored, caller, expected, edits)
        if not (stored.team or caller.owns(stored.owner_id)):
            raise Conflict("Only a team's task can be taken over. Hand this one over instead.")
        task = taken_over(stored, caller)  # first, so that it agrees to nothing published after the look below
        if seen is not None:
            await _require_seen(editor.playbooks, stored, seen)
        await editor.validator.check(task, stored)
        notes = consent_notes(stored, task)
        return task

    return Saved(await editor.writer.edit(task_id, change, caller, "take_over_task"), notes=notes)


async def hand_over(editor: TaskEditor, task_id: str, owner: NewOwner, caller: Caller, expected: Precondition) -> Saved:
    """The last owner keeps no way to steer the task or to hear from it, and nor do those whom they listed."""
    setup, notes = None, list[str]()

    async def change(task: Task) -> Task:
        nonlocal setup, notes
        expected.require(task.etag)
        fields = pick(owner, ["owner_id", "owner_sub"])
        fields |= {"last_ack": None, "notify": None, "follow_up_users": [], "accepted_at": now()}
        if not task.team:
            fields["approvers"] = []
        elif not caller.owns(owner.owner_id):
            reason = f"{caller.email} handed it to {owner.owner_id}, who has to resume it."
            fields |= {"accepted_at": None, "paused": Pause(reason=reason), "team_may_instruct": False}
        if await editor.with_same_key(handed := task.model_copy(update=fields)):
            fields["key"] = task.id  # the new owner's files go on naming the task that they have
        for name, ref in pick(task, ["playbook", "fallback"]).items():
            fields[name] = ref and await editor.playbook_editor.copy_for(handed.ownership, ref)
        keep_secret = owner.keep_secret or not task.owner_id or task.owner_id.lower() == owner.owner_id.lower()
        saved = Saved(task) if keep_secret else await editor.secrets.on_hand_over(task)
        handed = saved.task.model_copy(update=fields)
        setup, notes = saved.webhook_setup, hand_over_notes(task, handed, caller)
        return handed

    return Saved(await editor.writer.edit(task_id, change, caller, "hand_over_task"), setup, notes)


async def _require_seen(playbooks: Library, task: Task, seen: list[PlaybookRef]) -> None:
    for latest in (await playbooks.on_offer(task)).latest_versions:
        if latest not in seen:
            raise PreconditionFailed(
                f"Version {latest.version} of the playbook {latest.id} was published since you read the task. "
                "Look at it, then retry."
            )
