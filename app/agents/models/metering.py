"""The tokens of one call to a model."""

import math
from collections.abc import Iterable, Sequence

from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.tools import ToolDefinition
from pydantic_core import to_json

from app.agents.usage import Usage

BYTES_PER_TOKEN = 4
MOST_TOKENS = 10**9  # a count past this is a fault of the host, and sums of such would overflow


def tokens_of(messages: Sequence[ModelMessage], tools: Sequence[ToolDefinition], response: ModelResponse) -> Usage:
    """Hosts count at the end of an answer, and charge for one that is cut off too. So a missing count is estimated."""
    reported = response.usage
    read, written = _plausible(reported.cache_read_tokens), _plausible(reported.cache_write_tokens)
    sent, answered = _plausible(reported.input_tokens), _plausible(reported.output_tokens)
    if sent < read + written:  # this host leaves cached tokens out of its count
        sent += read + written
    counted = bool(sent and answered and response.state == "complete")
    return Usage(
        calls=1,
        input_tokens=sent or _estimate([*_contents(messages), *tools]),
        output_tokens=answered if counted else max(answered, _estimate(_contents([response]))),
        cache_read_tokens=read,
        cache_write_tokens=written,
        estimated_calls=0 if counted else 1,
    )


def _plausible(count: int) -> int:
    return count if 0 <= count <= MOST_TOKENS else 0


def _contents(messages: Sequence[ModelMessage]) -> list[object]:
    return [getattr(part, "content", None) or getattr(part, "args", "") for each in messages for part in each.parts]


def _estimate(contents: Iterable[object]) -> int:
    texts = (
        each.encode(errors="replace") if isinstance(each, str) else to_json(each, fallback=str) for each in contents
    )
    return math.ceil(sum(map(len, texts)) / BYTES_PER_TOKEN)
