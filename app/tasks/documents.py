"""Tasks to and from their MongoDB documents, CAIPE's included."""

import json

from pydantic import ValidationError

from app.errors import Conflict, explain
from app.schedules.caipe import in_caipe_dialect, rewrite_weekdays
from app.storage.mongo import Document
from app.tasks.models import Task
from app.tasks.triggers import CronTrigger, InboundTrigger, SealedWebhookTrigger


class UnreadableTask(Conflict):
    pass


def read_task(document: Document) -> Task:
    from_caipe = "revision" not in document
    # CAIPE ignores the `timeout_seconds` that its early versions stored, so it must not start to apply now.
    ignored = ("timeout_seconds",) if from_caipe else ()
    fields = {name: value for name, value in document.items() if value is not None and name not in ignored}
    try:
        task = Task.model_validate(fields | {"id": document["_id"]})
    except ValidationError as error:
        raise UnreadableTask(f"The stored task {document['_id']} cannot be read: {explain(error.errors())}") from None
    if "prompt" not in fields:  # a playbook's task has an empty one
        raise UnreadableTask(f"The stored task {task.id} cannot be read: prompt: Field required")
    if document["trigger"].get("secret_envelope", {}) is None:  # must not pass for a task that uses the shared secret
        raise UnreadableTask(f"The stored task {task.id} cannot be read: trigger.secret_envelope is null.")
    if from_caipe and isinstance(task.trigger, CronTrigger) and in_caipe_dialect(task.trigger.schedule):
        task.caipe_schedule = task.trigger.schedule
        task.trigger.schedule = rewrite_weekdays(task.trigger.schedule)
    return task


def task_fields(task: Task) -> Document:
    fields = task.model_dump(exclude={"trigger": {"has_secret"}})
    if isinstance(task.trigger, InboundTrigger) and task.trigger.payload_schema is not None:
        fields["trigger"]["payload_schema"] = json.dumps(task.trigger.payload_schema)
    if isinstance(task.trigger, SealedWebhookTrigger):
        if task.trigger.previous_secret_envelope is not None:
            fields["trigger"]["previous_secret_envelope"] = task.trigger.previous_secret_envelope
        if task.trigger.secret_envelope is not None:
            fields["trigger"]["secret_envelope"] = task.trigger.secret_envelope
        elif task.trigger.secret:
            fields["trigger"]["secret"] = task.trigger.secret.get_secret_value()
    return fields
