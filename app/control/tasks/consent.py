"""A run acts as its task's owner. So in a team, whoever changes what a task does becomes its owner."""

from collections.abc import Container
from typing import Annotated

from pydantic import Field

from app.definitions.playbooks.library import Library
from app.definitions.playbooks.models import PlaybookRef
from app.definitions.tasks.documents import task_fields
from app.definitions.tasks.models import Task, TaskDefinition
from app.definitions.tasks.triggers import SealedWebhookTrigger
from app.kit.clock import now
from app.kit.diffs import edited_fields
from app.kit.errors import Conflict
from app.kit.identity.caller import Caller

# Every other field counts as what the task does, so a new one is safe until it is listed here.
HARMLESS = frozenset({"name", "description", "metadata", "enabled", "team", "agent", "llm_provider"})

ConsentNotes = Annotated[
    list[str],
    Field(
        exclude_if=lambda notes: not notes,
        description="Only when this call gave the task a new owner: what the caller should know about that.",
    ),
]


def with_consent(stored: Task, edited: Task, caller: Caller) -> Task:
    """The edited task, under the owner who answers for it."""
    names = {*TaskDefinition.model_fields, "trigger"} - HARMLESS
    before, after = ({name: fields.get(name) for name in names} for fields in map(task_fields, (stored, edited)))
    changed = edited_fields(before, after)
    inherits_leave = edited.team != stored.team and edited.team_may_instruct  # which the owner gave to another team
    needs_owner = (stored.team or edited.team) and (changed or inherits_leave)
    if needs_owner and (stored.awaits_owner or not caller.owns(stored.owner_id)):
        return taken_over(edited, caller)
    chose_playbook = not {"playbook", "fallback"}.isdisjoint(changed)
    return edited.model_copy(update={"accepted_at": now()}) if chose_playbook else edited


async def with_informed_consent(
    playbooks: Library, stored: Task, edited: Task, caller: Caller, seen: Container[PlaybookRef] = ()
) -> Task:
    """As `with_consent`, but a version that waits goes on waiting, unless the caller has `seen` or published it."""
    task = with_consent(stored, edited, caller)
    if task.accepted_at == edited.accepted_at:
        return task
    return await without_unseen_versions(playbooks, stored, task, caller, seen)


async def without_unseen_versions(
    playbooks: Library,
    stored: Task,
    task: Task,
    caller: Caller,
    seen: Container[PlaybookRef] = (),
    *,
    with_fallback: bool = True,
) -> Task:
    """`task` has just accepted the latest versions. It goes back to those of `stored` if any is new to the caller."""
    names = ("playbook", "fallback") if with_fallback else ("playbook",)
    chosen = [name for name in names if getattr(task, name) != getattr(stored, name)]
    waiting = (await playbooks.on_offer(stored.model_copy(update=dict.fromkeys(chosen)), with_fallback)).unaccepted
    if not (unseen := [each for each in waiting if each.ref not in seen and not caller.owns(each.published_by)]):
        return task
    if stored.accepted_at and not chosen:
        # One time stands for both playbooks, so keeping the version of one could accept a version of the other.
        times = [stored.accepted_at, *(each.published_at for each in await playbooks.in_use(stored, with_fallback))]
        kept = task.model_copy(update={"accepted_at": max(times)})
        in_use = await playbooks.in_use(kept, with_fallback)
        if all(each.accepted_by(stored) or caller.owns(each.published_by) for each in in_use):
            return kept
    first = unseen[0]
    raise Conflict(
        f"This change would also accept version {first.version} of the playbook {first.playbook_id}, which "
        f"{first.published_by} published. Look at it, then take the task over or pin a version, and retry."
    )


def taken_over(task: Task, caller: Caller) -> Task:
    """The caller agrees to the task as it stands, with the latest versions of its playbooks."""
    fields: dict[str, object] = {"accepted_at": now(), "last_ack": None}
    if not caller.owns(task.owner_id):
        fields |= {"owner_id": caller.email, "owner_sub": caller.subject}
    if task.awaits_owner:
        fields |= {"paused": None, "resumed_at": now()}
    return task.model_copy(update=fields)


def consent_notes(stored: Task, saved: Task) -> list[str]:
    """For a caller whom the edit has made answer for the task: who else can put words into its runs."""
    if saved.workspace != stored.workspace:
        notes = [f"This makes you its owner in place of {stored.owner_id}, so its runs will act as you."]
    elif stored.awaits_owner and not saved.awaits_owner:
        notes = ["This accepts the hand-over, so its runs will act as you."]
    else:
        return []
    notes += _secret_notes(stored, saved, "you")
    members = [f"the members of {saved.team}"] if saved.team and saved.team_may_instruct else []
    if others := [*members, *dict.fromkeys([*saved.approvers, *saved.follow_up_users])]:
        notes.append(f"Its agent also takes answers or instructions from {', '.join(others)}.")
    return notes


def hand_over_notes(stored: Task, handed: Task, caller: Caller) -> list[str]:
    """For the admin. A person's groups are known only from their own token."""
    notes = _secret_notes(stored, handed, handed.workspace) if handed.workspace != stored.workspace else []
    if handed.team and not (caller.owns(handed.owner_id) and handed.team in caller.groups):
        notes.append(
            f"Check whether {handed.owner_id} is in the team {handed.team}, which keeps the task: "
            "a hand-over does not. Any member can take it over."
        )
    return notes


def _secret_notes(stored: Task, saved: Task, new_owner: str) -> list[str]:
    """Ending the old secret unasked would lock out the sender, and some never retry."""
    before, after = stored.trigger, saved.trigger
    if not (isinstance(before, SealedWebhookTrigger) and isinstance(after, SealedWebhookTrigger)):
        return []
    kept = after.secret_envelope == before.secret_envelope
    if not (after.uses_own_secret and (kept or after.previous_secret_envelope is not None)):
        return []
    return [
        f"Whoever had its webhook secret can still send words that run as {new_owner}. "
        f"`autonomous tasks rotate-secret {saved.id} --overlap 0` ends that."
    ]
