"""Checking `notify.when` as a task is saved. One that reads what is never there would keep silent for good."""

from collections.abc import Collection

from app.definitions.tasks.models import Notify
from app.expressions.fields import unknown_field, unknown_to_all
from app.expressions.messages import short
from app.expressions.syntax import LITERALS, BadExpression, Path, paths_read, spell
from app.kit.errors import BadRequest


def check_when(notify: Notify | None, schemas: Collection[object]) -> None:
    """The run's `output` may fit any of `schemas`."""
    if not (notify and notify.when):
        return
    if "success" not in notify.events:
        raise BadRequest("notify.when: applies only to successes, so add success to notify.events.")
    try:
        paths = paths_read(notify.when)
    except BadExpression as error:
        raise BadRequest(f"notify.when: {error} {LITERALS}") from None
    for path in filter(None, paths):
        if problem := _why_unknown(path, schemas):
            raise BadRequest(f"notify.when: {problem}{'' if problem.endswith('?') else '.'}")


def _why_unknown(path: Path, schemas: Collection[object]) -> str | None:
    if path[0] == "result":
        return unknown_field({"type": "string"}, path, 1)
    if path[0] != "output":
        return f"there is no {short(spell(path[:1]))}. It can read result and output"
    if not schemas:
        return "there is no output without an output_schema. The answer's text is in result"
    return unknown_to_all(schemas, path, 1)
