"""Manifests to and from their written form. Pure."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from app.definitions.playbooks import models as playbooks
from app.definitions.tasks.models import Task, TaskDefinition
from app.definitions.tasks.triggers import WebhookTrigger
from app.kit.errors import Refusal
from app.kit.validation import FieldError, field_errors
from app.ops.manifests.keys import key_of
from app.ops.manifests.models import Manifest, Mistake, Path, TaskEntry

# No reply shows a secret or `metadata`, so no export could carry them, and applying it would then wipe them.
UNMANAGED = {"owner_id", "metadata"}
_NO_SECRETS = "must not be in a file. Set it with `autonomous tasks rotate-secret`."
_TASK_FIELDS = TaskDefinition.model_fields.keys() - UNMANAGED


class InvalidManifest(Exception):
    def __init__(self, mistakes: list[Mistake]) -> None:
        self.mistakes = mistakes


def read_manifest(given: object) -> Manifest:
    """Unlike the routes that the CAIPE UI calls, this takes no unknown key at any depth."""
    if isinstance(given, dict):  # these hold YAML anchors
        given = {key: value for key, value in given.items() if not key.startswith("x-")}
    try:
        manifest = Manifest.model_validate(given, extra="forbid")
    except ValidationError as error:
        raise InvalidManifest([_mistake(each) for each in field_errors(error.errors(), Manifest)]) from None
    if mistakes := list(_out_of_place(manifest)):
        raise InvalidManifest(mistakes)
    return manifest


def _mistake(error: FieldError, within: Path = ()) -> Mistake:
    return Mistake(path=(*within, *error.field), message=error.message)


def _out_of_place(manifest: Manifest) -> Iterator[Mistake]:
    for section, entries in (("playbooks", manifest.playbooks), ("tasks", manifest.tasks)):
        keys = [entry.key for entry in entries]
        for index, key in enumerate(keys):
            if keys.index(key) < index:
                yield Mistake(path=(section, index, "key"), message=f"{key!r} is already the key of another.")
    for index, task in enumerate(manifest.tasks):
        for name in UNMANAGED & task.model_fields_set:
            yield Mistake(path=("tasks", index, name), message="cannot be set from a file.")
        if isinstance(task.trigger, WebhookTrigger) and task.trigger.secret is not None:
            yield Mistake(path=("tasks", index, "trigger", "secret"), message=_NO_SECRETS)


def mistakes_of(refusal: Refusal, entry: Path) -> list[Mistake]:
    return [_mistake(each, entry) for each in refusal.errors or [FieldError((), str(refusal))]]


def written_task(key: str, task: Task | TaskEntry, owner: str) -> dict[str, Any]:
    """Without defaults, so that two tasks which mean the same are written alike."""
    fields = task.model_dump(mode="json", include=set(_TASK_FIELDS), exclude_defaults=True)
    declarable = set(WebhookTrigger.model_fields) if isinstance(task.trigger, WebhookTrigger) else None
    trigger = task.trigger.model_dump(mode="json", include=declarable, exclude_defaults=True)
    if task.dynamic_agent_id:
        fields.pop("agent", None)
    return _with_keys({"key": key, **fields, "trigger": {"type": task.trigger.type} | trigger}, owner)


def written_playbook(key: str, definition: playbooks.PlaybookDefinition, owner: str) -> dict[str, Any]:
    return _with_keys({"key": key} | definition.model_dump(mode="json", exclude_defaults=True), owner)


def _with_keys(fields: dict[str, Any], owner: str) -> dict[str, Any]:
    for name in fields.keys() & {"playbook", "fallback"}:
        key = key_of(fields[name]["id"], owner)
        fields[name] = fields[name] | {"id": key} if "version" in fields[name] else key
    return fields


def manifest_schema() -> dict[str, Any]:
    """The JSON Schema of what `read_manifest` takes. Top-level keys that begin with `x-` can hold YAML anchors."""
    schema = Manifest.model_json_schema()
    shapes = schema["$defs"]
    for shape in (schema, *shapes.values()):
        shape["additionalProperties"] = False
    for name in UNMANAGED:
        del shapes["TaskEntry"]["properties"][name]
    shapes["TaskEntry"]["properties"]["llm_provider"] |= {"deprecated": True, "description": "It has no effect."}
    shapes["WebhookTrigger"]["properties"]["secret"] = {"not": {}, "description": f"A secret {_NO_SECRETS}"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "patternProperties": {"^x-": {}}}
