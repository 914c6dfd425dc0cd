"""Models that tolerate and keep what a later release has stored in them."""

from typing import Any, TypeVar, cast

from pydantic import BaseModel, ConfigDict, SerializerFunctionWrapHandler, model_serializer

T = TypeVar("T")


class Stored(BaseModel):
    """An unknown field goes back to MongoDB, but into no JSON, so that a reply can be sent back as a request.

    Requests and files are validated with `extra="forbid"`, which overrides this at every depth.
    """

    model_config = ConfigDict(extra="allow", json_schema_extra={"additionalProperties": False})

    # A return type would replace the model's own in the OpenAPI document.
    @model_serializer(mode="wrap", when_used="json")
    def _known_fields(self, dump: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        return {name: value for name, value in dump(self).items() if name not in (self.model_extra or ())}


def keeping_unknown(edited: T, stored: object) -> T:
    """`edited`, with the unknown fields of each part of `stored` that it still has."""
    kept: object = edited
    if isinstance(edited, BaseModel) and isinstance(stored, BaseModel):
        if getattr(edited, "type", None) == getattr(stored, "type", None):
            fields = {name: keeping_unknown(value, vars(stored).get(name)) for name, value in vars(edited).items()}
            kept = edited.model_copy(update=fields | (stored.model_extra or {}))
    elif isinstance(edited, dict) and isinstance(stored, dict):
        kept = {name: keeping_unknown(value, stored.get(name)) for name, value in edited.items()}
    elif isinstance(edited, list) and isinstance(stored, list) and all(isinstance(each, BaseModel) for each in stored):
        kept = [keeping_unknown(each, _earlier(index, edited, stored)) for index, each in enumerate(edited)]
    return cast(T, kept)


def _earlier(index: int, edited: list[Any], stored: list[Any]) -> object:
    """An item may have been moved, and is then known by its name or content, or else changed where it stands."""
    before, after = ([getattr(each, "name", None) or _known(each) for each in items] for items in (stored, edited))
    if after[index] in before:
        return stored[before.index(after[index])]
    return stored[index] if len(stored) == len(edited) and before[index] not in after else None


def _known(item: object) -> object:
    return item.model_dump(mode="json") if isinstance(item, BaseModel) else item
