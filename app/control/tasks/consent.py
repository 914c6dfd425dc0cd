"""A run acts as its task's owner. So in a team, whoever changes what a task does becomes its owner."""

from app.definitions.tasks.documents import task_fields
from app.definitions.tasks.models import Task, TaskDefinition
from app.kit.clock import now
from app.kit.diffs import edited_fields
from app.kit.identity.caller import Caller

# Every other field counts as what the task does, so a new one is safe until it is listed here.
HARMLESS = frozenset({"name", "description", "metadata", "enabled", "team", "agent", "llm_provider"})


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
