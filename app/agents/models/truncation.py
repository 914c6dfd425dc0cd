"""Tells from the token count that a host has dropped a part of the prompt, as Ollama does silently."""

import re
from collections.abc import Sequence
from itertools import islice

from pydantic_ai.messages import ModelMessage
from pydantic_ai.usage import RequestUsage

SMALLEST_CONTEXT = 500  # a count below this is a stand-in, or leaves out a cache that it does not mention
MARGIN = 1.3  # for tokenizers that join more than the usual ones
TOLERANCE = 8  # tokens by which a cut prompt may miss the size of the context

_KANA, _HAN = "\u3040-\u30ff", "\u3400-\u9fff"
_LETTER = "A-Za-z\u00c0-\u1fff\uac00-\ud7af"
_SIGN = r"[!-/:-@\[-`{-~]"
# Tokenizers first split text into words, numbers and signs like these, so each of them is at least one token.
_WORD = re.compile(rf"{_SIGN}?([{_LETTER}][{_LETTER}']*|[0-9]+)|{_SIGN}+|[{_HAN}]{{1,4}}|[{_KANA}]{{1,12}}")


def why_truncated(messages: Sequence[ModelMessage], usage: RequestUsage, context_tokens: int | None) -> str | None:
    """A host cuts a prompt to the size of the context, so a prompt that fills `context_tokens` counts as cut."""
    fills_context = context_tokens is not None and usage.input_tokens >= context_tokens - TOLERANCE
    if not (fills_context or _counts_too_few(messages, usage)):
        return None
    return (
        f"The host read only {usage.input_tokens} tokens of a longer prompt, so the model did not see all of it. "
        "Shorten the prompt, or give the model a larger context (OLLAMA_CONTEXT_LENGTH, in Ollama)."
    )


def _counts_too_few(messages: Sequence[ModelMessage], usage: RequestUsage) -> bool:
    read = usage.input_tokens
    if read < SMALLEST_CONTEXT:
        return False
    # A count that is a usual size of context is suspect, and gets no margin. Any other may leave cached tokens out.
    is_round = min(read % 1024, -read % 1024) <= TOLERANCE
    most = read if is_round else int(MARGIN * (read + usage.cache_read_tokens + usage.cache_write_tokens))
    contents = (getattr(part, "content", None) for message in messages for part in message.parts)
    words = (word for text in contents if isinstance(text, str) for word in _WORD.finditer(text))
    return next(islice(words, most, None), None) is not None
