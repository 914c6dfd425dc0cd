"""What holds for a body, whether a request or a message bus brought it."""

from typing import Any

import pydantic_core

from app.kit.errors import Invalid, TooLarge

DEEPEST_JSON = 32


def too_large(limit: int) -> TooLarge:
    return TooLarge(f"The body is larger than {limit} bytes.")


def parse_json(body: bytes) -> Any:
    try:
        value = pydantic_core.from_json(body.decode("utf-8-sig"), allow_inf_nan=False)
    except UnicodeDecodeError:
        raise Invalid("The body is not UTF-8 text.") from None
    except ValueError as error:
        raise Invalid(f"The body is not valid JSON: {error}.") from None
    level = [value]
    for _ in range(DEEPEST_JSON + 1):
        containers = [
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
        ]
        if not containers:
            return value
        level = [child for container in containers for child in container]
    raise Invalid(f"The body's JSON is nested more than {DEEPEST_JSON} levels deep.")
