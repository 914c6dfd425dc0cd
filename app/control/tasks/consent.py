"""A run acts as its task's owner. So in a team, whoever changes what a task does becomes its owner."""

from typing import Annotated

from pydantic import Field

from app.definitions.tasks.documents import task_fields
from app.definitions.tasks.models import Task, TaskDefinition
from app.definitions.tasks.triggers import SealedWebhookTrigger
from app.kit.clock import now
from app.kit.diffs import edited_fields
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
    if _secret_still_works(stored, saved):
        notes.append(
            "Whoever had its webhook secret can still send words that run as you. "
            f"`autonomous tasks rotate-secret {saved.id} --overlap 0` ends that."
        )
    members = [f"the members of {saved.team}"] if saved.team and saved.team_may_instruct else []
    if others := [*members, *dict.fromkeys([*saved.approvers, *saved.follow_up_users])]:
        notes.append(f"Its agent also takes answers or instructions from {', '.join(others)}.")
    return notes


def hand_over_notes(handed: Task, caller: Caller) -> list[str]:
    """A person's groups are known only from their own token."""
    if not handed.team or (caller.owns(handed.owner_id) and handed.team in caller.groups):
        return []
    return [
        f"Check whether {handed.owner_id} is in the team {handed.team}, which keeps the task: a hand-over does not. "
        "Any member can take it over."
    ]


def _secret_still_works(stored: Task, saved: Task) -> bool:
    before, after = stored.trigger, saved.trigger
    if not (isinstance(before, SealedWebhookTrigger) and isinstance(after, SealedWebhookTrigger)):
        return False
    kept = after.secret_envelope == before.secret_envelope
    return after.uses_own_secret and (kept or after.previous_secret_envelope is not None)
