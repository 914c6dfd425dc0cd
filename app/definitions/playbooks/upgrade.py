"""Reading a playbook that an earlier release stored, or that is stored in a form for one."""

import re
from typing import Any

from app.definitions.playbooks.placeholders import PLACEHOLDER
from app.kit.storage.mongo import Document

FIRST_PLACEHOLDER = re.compile(r"\\?\{\{ {0,8}(?:(?:inputs|steps)\.[^{}\n]{1,120}?|[A-Za-z_][\w.-]{0,120}) {0,8}\}\}")
WITH_TEXT = ("prompt", "approval", "message", "wait_for", "correlation", "value")

# An earlier release can show this step but not run it, since no operator allows its scope.
STAND_IN_STEP = {
    "name": "Not shown",
    "prompt": "Only a later release can show or run the steps of this playbook.",
    "scope": "needs-a-later-release",
}
LATER_STEPS = "later_steps"  # those that it stands in for


def upgraded(document: Document) -> Document:
    """A playbook or a version. Braces that were just text, such as `{{ payload.a[0] }}`, get a backslash to stay so."""
    match document:
        case {"draft": {"steps": [{"scope": "unfinished-draft"}]}, "unfinished_draft": dict(draft)}:
            return upgraded({**document, "draft": draft, "unfinished_draft": None})
        case {"draft": {"steps": list(steps)}} | {"definition": {"steps": list(steps)}}:
            key = "draft" if "draft" in document else "definition"
            # An earlier release's edit replaces the stand-in, and is then the newer.
            if steps == [STAND_IN_STEP] and isinstance(document.get(LATER_STEPS), list):
                steps = document[LATER_STEPS]
            # A step that has `when`, if only as null, was written for today's placeholders.
            kept = [step if isinstance(step, dict) and "when" in step else _kept(step) for step in steps]
            return document | {key: document[key] | {"steps": kept}}
    return document


def _kept(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _kept(each) if key in WITH_TEXT else each for key, each in value.items()}
    return PLACEHOLDER.sub(_escaped, value) if isinstance(value, str) else value


def _escaped(found: re.Match[str]) -> str:
    still_text = not found[1] and found[2].startswith("item")  # such a step has no for_each
    return found[0] if still_text or FIRST_PLACEHOLDER.fullmatch(found[0]) else f"\\{found[0]}"
