"""Reading a playbook that was stored when a placeholder could only be a plain name."""

import re
from typing import Any

from app.definitions.playbooks.placeholders import PLACEHOLDER
from app.kit.storage.mongo import Document

_THEN = re.compile(r"\\?\{\{ {0,8}(?:(?:inputs|steps)\.[^{}\n]{1,120}?|[A-Za-z_][\w.-]{0,120}) {0,8}\}\}")
_WITH_TEXT = ("prompt", "approval", "message", "wait_for", "correlation", "value")


def upgraded(document: Document) -> Document:
    """A playbook or a version. Braces that were just text, such as `{{ payload.a[0] }}`, get a backslash to stay so."""
    match document:
        case {"draft": {"steps": list(steps)}} | {"definition": {"steps": list(steps)}}:
            key = "draft" if "draft" in document else "definition"
            # Every step that has been stored since has `when`, if only as null.
            kept = [step if isinstance(step, dict) and "when" in step else _kept(step) for step in steps]
            return document | {key: document[key] | {"steps": kept}}
    return document


def _kept(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _kept(each) if key in _WITH_TEXT else each for key, each in value.items()}
    return PLACEHOLDER.sub(_escaped, value) if isinstance(value, str) else value


def _escaped(found: re.Match[str]) -> str:
    still_text = not found[1] and found[2].startswith("item")  # such a step has no for_each
    return found[0] if still_text or _THEN.fullmatch(found[0]) else f"\\{found[0]}"
