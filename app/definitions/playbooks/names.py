"""The names that a step's placeholders and expressions can use, and checking at save that they lead somewhere."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from app.definitions.playbooks.placeholders import alternatives_of
from app.expressions.fields import unknown_field, unknown_to_all
from app.expressions.messages import short
from app.expressions.syntax import LITERALS, BadExpression, Path, paths_read, spell

ROOTS = ("inputs", "payload", "steps", "run", "previous", "item")
JsonSchema = dict[str, Any]

_TEXT = {"type": "string"}
_CHOICE = f"Begin with {', '.join(ROOTS[:-1])} or {ROOTS[-1]}"
_PLACEHOLDER = "A placeholder is a path, with any default after ||, such as previous.result || 'none'."
_ESCAPE = "Write a backslash before braces that are just text."


@dataclass
class Names:
    inputs: Collection[str]
    run_outputs: Sequence[JsonSchema]  # any of them can be the last run's
    steps: dict[str, JsonSchema | None] = field(default_factory=dict)  # the earlier ones, each with its output's schema
    item: Path | None = None  # in a step that has for_each: where its items are, or () if they are computed

    def with_item(self, for_each: str | None) -> "Names":
        return replace(self, item=_items_of(for_each) if for_each else ())

    def list_problem(self, for_each: str) -> str | None:
        if problem := self.expression_problem(for_each):
            return problem
        return (problem := self._problem(_items_of(for_each))) and f"must give a list, but {problem}"

    def placeholder_problem(self, name: str) -> str | None:
        if self.item is None and re.match(r'item\b.*[\["|]', name):
            return None  # such as Ansible's, which playbooks have always been able to hold
        paths = [each for each in alternatives_of(name, self.steps) if isinstance(each, tuple)]
        if not paths or any(path[0] not in ROOTS for path in paths):
            why = _PLACEHOLDER if name.startswith(ROOTS) else f"{_CHOICE}."
            return f"{{{{ {name} }}}} is unknown. {why} {_ESCAPE}"
        if any(len(path) == 1 and path[0] not in ("payload", "item") for path in paths):
            return f"{{{{ {name} }}}} is unknown. Name one of its fields. {_ESCAPE}"
        problem = next(filter(None, map(self._problem, paths)), None)
        return problem and f"{{{{ {name} }}}} is unknown: {problem}"

    def expression_problem(self, expression: str) -> str | None:
        try:
            paths = paths_read(expression)
        except BadExpression as error:
            return f"{error} {'Write it without {{ }}.' if '{{' in expression else LITERALS}"
        for path in filter(None, paths):
            if path[0] not in ROOTS:
                return f"the name {short(spell(path))} is unknown. {_CHOICE}. {LITERALS}"
            if problem := self._problem(path):
                return f"the name {short(spell(path))} is unknown: {problem}"
        return None

    def _problem(self, path: Path) -> str | None:
        match path:
            case ("item", *_) if self.item is None:
                return "only a step that has for_each has an item, and for_each itself has none."
            case ("item", *_) if self.item:
                return self._problem((*self.item, *path[1:]))
            case ("inputs", name, *_) if name not in self.inputs:
                return "the playbook declares no such input."
            case ("steps", name, *_) if name not in self.steps:
                return "no earlier step has this name."
            case ("steps", str(name), "output", *_):
                schema = self.steps[name]
                return "that step has no output_schema." if schema is None else unknown_field(schema, path, 3)
            case ("steps", _, *_):
                problem = unknown_field(_texts("result", "output"), path, 2)
                return problem and f"{problem} A step has its text in result, and its JSON in output."
            case ("previous", "output", *_):
                schemas = self.run_outputs
                return unknown_to_all(schemas, path, 2) if schemas else "no step has an output_schema."
            case ("previous", *_):
                return unknown_field(_texts("result", "output", "time"), path, 1)
            case ("run", *_):
                return unknown_field(_texts("id", "time", "url"), path, 1)
        return None


def _items_of(for_each: str) -> Path:
    """Empty unless the expression is a plain path."""
    return next(((*path, None) for path in paths_read(for_each) if path and spell(path) == for_each.strip()), ())


def _texts(*names: str) -> JsonSchema:
    return {"type": "object", "properties": dict.fromkeys(names, _TEXT)}
