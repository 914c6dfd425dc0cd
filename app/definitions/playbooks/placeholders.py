"""`{{ inputs.name }}` and `{{ steps.name.result }}` in a step's text: plain substitution, done once."""

import json
import re
from collections.abc import Mapping

LONGEST_RENDERING = 500_000

# Only what looks like one of ours, so that a Helm or Jinja snippet in a prompt is mostly left alone.
_PLACEHOLDER = re.compile(r"(\\?)\{\{ {0,8}((?:inputs|steps)\.[^{}\n]{1,120}?|[A-Za-z_][\w.-]{0,120}) {0,8}\}\}")


class TooLong(ValueError):
    pass


def input_name(name: str) -> str:
    return f"inputs.{name}"


def result_name(step: str) -> str:
    return f"steps.{step}.result"


def names_in(text: str) -> list[str]:
    return [name for escaped, name in _PLACEHOLDER.findall(text) if not escaped]


def render(text: str, values: Mapping[str, object]) -> str:
    """A name with no value gives nothing. Text goes in as it is, and any other value as JSON."""
    texts = {name: _as_text(values.get(name)) for name in set(names_in(text))}
    if len(text) + sum(len(texts[name]) for name in names_in(text)) > LONGEST_RENDERING:
        raise TooLong(f"with its placeholders filled in, it would be over {LONGEST_RENDERING} characters")
    return _PLACEHOLDER.sub(lambda found: found[0][1:] if found[1] else texts[found[2]], text)


def _as_text(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
