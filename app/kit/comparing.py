"""Comparing values that hold a user's JSON."""

import json

from pydantic_core import to_jsonable_python


def same_json(one: object, other: object) -> bool:
    """Unlike `==`, this tells 0 from false and 1 from true. It takes models too."""
    return _text(one) == _text(other)


def _text(value: object) -> str:
    return json.dumps(to_jsonable_python(value), sort_keys=True)
