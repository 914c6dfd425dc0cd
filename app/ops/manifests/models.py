"""A manifest, how it is read and written, and what applying one reports. Pure."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, StringConstraints, ValidationError, model_validator

from app.definitions.playbooks.models import Playbook, PlaybookDefinition
from app.definitions.tasks.documents import StoredTask
from app.definitions.tasks.models import Task, TaskDefinition, TaskInput
from app.definitions.tasks.triggers import WebhookTrigger
from app.kit.errors import FieldError
from app.kit.fields import Team
from app.kit.validation import field_errors, in_words, reject

MOST_ENTRIES = 500
# No reply shows a secret or `metadata`, so no export could carry them, and applying it would then wipe them.
UNMANAGED = {"owner_id", "metadata"}
_NO_SECRETS = "must not be in a file. Set it with `autonomous tasks rotate-secret`."
_TASK_FIELDS = TaskDefinition.model_fields.keys() - UNMANAGED

Key = Annotated[
    str,
    StringConstraints(pattern=r"^[^\x00-\x1f]{1,200}$"),
    in_words("must be one line of 1 to 200 characters"),
    Field(description="Names it for good, so that `name` can change. Lower-case letters, digits, - and _."),
]
Path = tuple[str | int, ...]


class TaskEntry(TaskInput):
    key: Key
    agent: str | None = Field(None, max_length=200, description="Short for `dynamic_agent_id`.")

    @property
    def agent_field(self) -> str:
        """What a mistake calls the agent."""
        return "dynamic_agent_id" if "dynamic_agent_id" in self.model_fields_set else "agent"

    def as_input(self) -> TaskInput:
        """With every field given, so that an update keeps none of the stored ones."""
        return TaskInput(**self.model_dump(exclude={"key", *UNMANAGED}))


class PlaybookEntry(PlaybookDefinition):
    key: Key
    team: Team | None = Field(None, description="A group at the OIDC issuer, whose members share it.")

    @model_validator(mode="after")
    def _knows_its_names(self) -> Self:
        reject(self.unknown_names())
        return self


class Manifest(BaseModel, title="Autonomous Agents tasks and playbooks"):
    playbooks: list[PlaybookEntry] = Field([], max_length=MOST_ENTRIES)
    tasks: list[TaskEntry] = Field([], max_length=MOST_ENTRIES)


class Mistake(BaseModel):
    path: Path = Field(description="Where in the manifest.", examples=[["tasks", 0, "trigger", "schedule"]])
    message: str

    @classmethod
    def of(cls, error: FieldError, within: Path = ()) -> Self:
        return cls(path=(*within, *error.field), message=error.message)


class Change(BaseModel):
    kind: Literal["task", "playbook"]
    key: str
    id: str
    action: Literal["create", "update", "delete", "unchanged"]
    before: dict[str, Any] | None = Field(description="As in `GET /export`, but with `agent` if the entry has that.")
    after: dict[str, Any] | None = Field(description="Null for a deletion, whose `before` is only an outline.")
    notes: list[str] = []
    schedule_description: str | None = Field(None, description="When a task fires, in words.")
    version: int | None = Field(None, description="Of a playbook.")
    webhook_setup: dict[str, str] | None = Field(None, description="As in the reply that creates a task.")

    @classmethod
    def deletion(cls, kind: Literal["task", "playbook"], stored: StoredTask | Playbook, name: str) -> Self:
        outline = {"key": stored.key, "name": name} | ({"team": team} if (team := stored.ownership.team) else {})
        return cls(kind=kind, key=stored.key, id=stored.id, action="delete", before=outline, after=None)


class Applied(BaseModel):
    dry_run: bool
    changes: list[Change]
    stopped: str | None = Field(None, description="Why the rest was not applied. Applying again is safe.")
    prune_digest: str | None = Field(None, description="Stands for the deletions that a dry run shows.")


class ManifestErrors(BaseModel):
    detail: str
    mistakes: list[Mistake] = []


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
        raise InvalidManifest([Mistake.of(each) for each in field_errors(error.errors(), Manifest)]) from None
    if mistakes := list(_out_of_place(manifest)):
        raise InvalidManifest(mistakes)
    return manifest


def _out_of_place(manifest: Manifest) -> Iterator[Mistake]:
    for section, entries in (("playbooks", manifest.playbooks), ("tasks", manifest.tasks)):
        keys = [(entry.key, entry.team) for entry in entries]
        for index, (key, team) in enumerate(keys):
            if keys.index((key, team)) < index:
                yield Mistake(path=(section, index, "key"), message=f"{key!r} is already the key of another.")
    for index, task in enumerate(manifest.tasks):
        for name in UNMANAGED & task.model_fields_set:
            yield Mistake(path=("tasks", index, name), message="cannot be set from a file.")
        if isinstance(task.trigger, WebhookTrigger) and task.trigger.secret is not None:
            yield Mistake(path=("tasks", index, "trigger", "secret"), message=_NO_SECRETS)


def written_task(
    key: str, task: Task | TaskEntry, keys: Mapping[str, str], *, short_agent: bool = False
) -> dict[str, Any]:
    """Without defaults, so that two tasks which mean the same are written alike."""
    fields = task.model_dump(mode="json", include=set(_TASK_FIELDS), exclude_defaults=True)
    declarable = set(WebhookTrigger.model_fields) if isinstance(task.trigger, WebhookTrigger) else None
    trigger = task.trigger.model_dump(mode="json", include=declarable, exclude_defaults=True)
    if task.dynamic_agent_id:
        fields.pop("agent", None)
    if short_agent:
        fields = {"agent" if name == "dynamic_agent_id" else name: value for name, value in fields.items()}
    return _with_keys({"key": key, **fields, "trigger": {"type": task.trigger.type} | trigger}, keys)


def written_playbook(
    key: str, definition: PlaybookDefinition, team: str | None, keys: Mapping[str, str]
) -> dict[str, Any]:
    named = {"key": key} | ({"team": team} if team else {})
    return _with_keys(named | definition.model_dump(mode="json", exclude_defaults=True), keys)


def _with_keys(fields: dict[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    """`keys` has the playbooks' keys, by id."""
    for name in fields.keys() & {"playbook", "fallback"}:
        key = keys.get(fields[name]["id"], fields[name]["id"])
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
