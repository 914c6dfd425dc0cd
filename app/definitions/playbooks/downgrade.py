"""Storing steps so that an earlier release either runs them as they are meant or refuses them.

It meets them during a rolling update or after a rollback, and may ignore a field that it does not know.
"""

import re
from collections.abc import Iterable

from app.definitions.playbooks.models import Draft
from app.definitions.playbooks.placeholders import PLACEHOLDER, texts_in
from app.definitions.playbooks.steps import DraftStep, Gate
from app.definitions.playbooks.upgrade import FIRST_PLACEHOLDER, LATER_STEPS, STAND_IN_STEP, WITH_TEXT
from app.kit.storage.mongo import Document

_FIRST_FIELDS = {"name", "dynamic_agent_id", "prompt", "wait_for", "approval", "read_only", "scope"}
_LATER_FIELDS = DraftStep.model_fields.keys() - _FIRST_FIELDS
_LATER_GATE_FIELDS = Gate.model_fields.keys() - {"message", "ttl_seconds"}
_FIRST_NAME = re.compile(r"inputs\.[\w-]+|steps\.(?!.*\.output).+\.result")


def need_later_release(steps: Iterable[Document]) -> bool:
    """`steps` are without the fields that hold their default."""
    return any(
        step.keys() & _LATER_FIELDS
        or (step.get("approval") or {}).keys() & _LATER_GATE_FIELDS
        or any(_has_later_placeholder(text) for name in WITH_TEXT for _, text in texts_in(step.get(name)))
        for step in steps
    )


def downgraded(key: str, draft: Draft, *, withheld: bool) -> Document:
    """The draft, under `key`. If an earlier release must not run its steps, a stand-in takes their place."""
    fields, steps = draft.model_dump(), [step.model_dump(exclude_defaults=True) for step in draft.steps]
    if withheld or need_later_release(steps):
        return {key: fields | {"steps": [STAND_IN_STEP]}, LATER_STEPS: fields["steps"]}
    return {key: fields | {"steps": steps}, LATER_STEPS: None}


def _has_later_placeholder(text: str) -> bool:
    return not all(
        FIRST_PLACEHOLDER.fullmatch(found[0]) and (found[1] or _FIRST_NAME.fullmatch(found[2]))
        for found in PLACEHOLDER.finditer(text)
    )
