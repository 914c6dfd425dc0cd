"""Tells from the token count that a host has dropped a part of the prompt, as Ollama does without a word."""

import re
from collections.abc import Sequence
from itertools import islice

from pydantic_ai.messages import ModelMessage
from pydantic_ai.usage import RequestUsage

SMALLEST_CONTEXT = 500  # a count below this is a stand-in, or leaves out a cache that it does not mention
MARGIN = 1.3  # for tokenizers that join more than the usual ones

_KANA, _HAN = "\u3040-\u30ff", "\u3400-\u9fff"
_LETTER = "A-Za-z\u00c0-\u1fff\uac00-\ud7af"
_SIGN = r"[!-/:-@\[-`{-~]"
# Tokenizers split text into such pieces before they compress it, so each is a token at least, however repetitive.
_PIECE = re.compile(rf"{_SIGN}?([{_LETTER}][{_LETTER}']*|[0-9]+)|{_SIGN}+|[{_HAN}]{{1,4}}|[{_KANA}]{{1,12}}")


def why_truncated(messages: Sequence[ModelMessage], usage: RequestUsage) -> str | None:
    read = usage.input_tokens
    if read < SMALLEST_CONTEXT:
        return None
    # A count that just fills a usual size of context is suspect in itself. Any other may leave cached tokens out.
    fills_context = min(read % 1024, -read % 1024) <= 8
    most = read if fills_context else int(MARGIN * (read + usage.cache_read_tokens + usage.cache_write_tokens))
    if not _has_more_pieces(messages, most):
        return None
    return (
        f"The host read only {read} tokens of a longer prompt, so the model did not see all of it. "
        "Shorten the prompt, or give the model a larger context (OLLAMA_CONTEXT_LENGTH, in Ollama)."
    )


def _has_more_pieces(messages: Sequence[ModelMessage], count: int) -> bool:
    contents = (getattr(part, "content", None) for message in messages for part in message.parts)
    pieces = (piece for text in contents if isinstance(text, str) for piece in _PIECE.finditer(text))
    return next(islice(pieces, count, None), None) is not None
