"""Tasks to and from their MongoDB documents, CAIPE's included."""

import math
from functools import cached_property

from pydantic import ValidationError

from app.cron.caipe import in_caipe_dialect, rewrite_weekdays
from app.definitions.keys import key_of
from app.definitions.scopes import team_digest
from app.definitions.tasks.models import Task
from app.definitions.tasks.triggers import CronTrigger, SealedWebhookTrigger
from app.kit.errors import Conflict
from app.kit.fields import LONGEST_DURATION, without_nulls
from app.kit.identity.access import Ownership
from app.kit.storage.mongo import Document
from app.kit.validation import explain

ONLY_IF_SET = (
    *("request_id", "generated_secret", "caipe_timeout_seconds"),
    *("accepted_at", "self_approval_allowed_at", "team_digest"),
)
# No input can have this name, so an earlier release takes the task for unreadable, and quotes the name as the cause.
NEEDS_LATER_RELEASE = "needs a later release"


class UnreadableTask(Conflict):
    pass


class StoredTask:
    """A task that may be unreadable, for the code that must list, report or delete it all the same."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self.stored_id: object = document["_id"]  # which may be no string
        self.id = str(self.stored_id)
        self.name = self._text("name") or self.id
        self.owner_id = self._text("owner_id")
        self.ownership = Ownership(self.owner_id, self._text("team"), document.get("team_may_instruct") is True)
        self.agent = self._text("agent")
        self.dynamic_agent_id = self._text("dynamic_agent_id")
        self.enabled = document.get("enabled") is not False

    @property
    def key(self) -> str:
        return self._text("key") or key_of(self.id, self.owner_id or "")

    @cached_property
    def task(self) -> Task | None:
        try:
            return self.read()
        except UnreadableTask:
            return None

    def read(self) -> Task:
        return read_task(self._document)

    def _text(self, field: str) -> str | None:
        return value if isinstance(value := self._document.get(field), str) else None


def read_task(document: Document) -> Task:
    from_caipe = "revision" not in document
    fields = {name: value for name, value in (document | _timeouts(document)).items() if value is not None}
    if isinstance(inputs := fields.get("inputs"), dict):
        fields["inputs"] = {name: value for name, value in inputs.items() if name != NEEDS_LATER_RELEASE}
    try:
        task = Task.model_validate(fields | {"id": document["_id"], "edits": fields.get("revision", 0)})
    except ValidationError as error:
        problem = explain(error.errors(), shape=Task)
        raise UnreadableTask(f"The stored task {document['_id']} cannot be read: {problem}") from None
    if "prompt" not in fields:  # a playbook's task has an empty one
        raise UnreadableTask(f"The stored task {task.id} cannot be read: prompt: is required.")
    if document["trigger"].get("secret_envelope", {}) is None:  # must not pass for a task that uses the shared secret
        raise UnreadableTask(f"The stored task {task.id} cannot be read: trigger.secret_envelope is null.")
    if from_caipe and isinstance(task.trigger, CronTrigger) and in_caipe_dialect(task.trigger.schedule):
        task.caipe_schedule = task.trigger.schedule
        task.trigger.schedule = rewrite_weekdays(task.trigger.schedule)
    return task


def _timeouts(document: Document) -> Document:
    """CAIPE 0.6.0's `timeout_seconds` limited silence, while ours limits a whole attempt, so theirs must not apply.

    It stays in the document for a rollback. A matching `caipe_timeout_seconds` marks it as theirs.
    """
    stored = document.get("timeout_seconds")
    theirs = document.get("caipe_timeout_seconds") if "revision" in document else stored
    usable = isinstance(theirs, int | float) and 0 < theirs < math.inf
    if "revision" not in document or (theirs and usable and stored == _as_duration(theirs)):
        return {"timeout_seconds": None, "caipe_timeout_seconds": theirs if usable else None}
    return {"caipe_timeout_seconds": None}


def _as_duration(seconds: float) -> int:
    """Release 0.1.0 can read no other."""
    return math.ceil(min(seconds, LONGEST_DURATION.total_seconds()))


def task_fields(task: Task) -> Document:
    dumped = task.model_dump(exclude={"trigger": {"has_secret"}})
    dumped["revision"] = dumped.pop("edits")
    dumped["team_digest"] = team_digest(task.team)
    fields = {name: value for name, value in dumped.items() if value is not None or name not in ONLY_IF_SET}
    if task.caipe_timeout_seconds:
        fields["timeout_seconds"] = _as_duration(task.caipe_timeout_seconds)
    if isinstance(task.trigger, SealedWebhookTrigger):
        if task.trigger.previous_secret_envelope is not None:
            fields["trigger"]["previous_secret_envelope"] = task.trigger.previous_secret_envelope
        if task.trigger.secret_envelope is not None:
            fields["trigger"]["secret_envelope"] = task.trigger.secret_envelope
        elif task.trigger.secret:
            fields["trigger"]["secret"] = task.trigger.secret.get_secret_value()
    return fields


def task_document(task: Task) -> Document:
    """Its fields, in a form that an earlier release either runs as it is meant or refuses."""
    fields = task_fields(task)
    for part in ("budget", "notify"):  # release 0.1.0 refuses a field of these that it does not know, even as null
        fields[part] = fields[part] and without_nulls(fields[part])
    if _needs_later_release(task):
        fields["inputs"] |= {NEEDS_LATER_RELEASE: True}
    return fields


def _needs_later_release(task: Task) -> bool:
    """Whether an earlier release, by ignoring a field, would do what the owner has not asked for."""
    return (
        task.tools is not None
        or task.output_schema is not None
        or task.remember
        or task.has_cost_cap
        or task.prevent_self_approval
        or bool(task.notify and task.notify.when)
    )
