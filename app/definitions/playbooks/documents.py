"""Playbooks to and from their MongoDB documents.

Release 0.1.0 cannot list an owner's playbooks if a `draft` is unfinished. So that is stored in another field, and
`draft` holds a stand-in, which 0.1.0 can show but not publish, since no operator allows its scope.
"""

from typing import TypeVar

from pydantic import ValidationError

from app.definitions.playbooks.models import Playbook, Version
from app.kit.errors import Conflict, explain
from app.kit.storage.mongo import Document

Shape = TypeVar("Shape", Playbook, Version)

UNFINISHED = "unfinished_draft"
_STAND_IN_STEP = {
    "name": "Unfinished",
    "prompt": "This draft is unfinished, and only a later release can show it.",
    "scope": "unfinished-draft",
}


class UnreadablePlaybook(Conflict):
    pass


def stored_draft(document: Document) -> Document:
    """Once release 0.1.0 has replaced the stand-in, its edit is the newer."""
    draft: Document = document["draft"]
    return document.get(UNFINISHED, draft) if draft.get("steps") == [_STAND_IN_STEP] else draft


def read_playbook(document: Document) -> Playbook:
    return _read(Playbook, document | {"draft": stored_draft(document)})


def read_version(document: Document) -> Version:
    return _read(Version, document)


def _read(shape: type[Shape], document: Document) -> Shape:
    try:
        return shape.model_validate(document)
    except ValidationError as error:
        problem = explain(error.errors(), shape=shape)
        raise UnreadablePlaybook(f"The stored playbook {document['_id']} cannot be read: {problem}") from None


def playbook_fields(playbook: Playbook) -> Document:
    fields = playbook.model_dump(exclude=None if playbook.request_id else {"request_id"})
    if not playbook.draft.find_problems():
        return fields
    outline = playbook.draft.model_dump(include={"name", "description", "fallback"})
    return fields | {"draft": outline | {"steps": [_STAND_IN_STEP]}, UNFINISHED: fields["draft"]}
