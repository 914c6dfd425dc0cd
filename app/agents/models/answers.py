"""Whether a model's response is a whole answer to the whole prompt."""

import re
from collections.abc import Sequence
from itertools import islice

from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart
from pydantic_ai.usage import RequestUsage

from app.agents.text import shorten, without_thinking

# Hosts have words of their own for an answer that broke off, so only a list of the good ones is safe.
_WHOLE = {"stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete"}
_UNFINISHED = {
    "length": "The model reached its token limit before it had finished.",
    "content_filter": "The host's content filter stopped the answer.",
    "tool_calls": "The model asked for a tool, and it has none here.",
}
_END_OF_THINKING = re.compile(r"(?<![ `'\"(])</think>")  # and not a mention of the tag

SMALLEST_CONTEXT = 500  # a count below this is a stand-in, or leaves out a cache that it does not mention
MARGIN = 1.3  # for tokenizers that join more than the usual ones
TOLERANCE = 8  # tokens by which a cut prompt may miss the size of the context

_KANA, _HAN = "\u3040-\u30ff", "\u3400-\u9fff"
_LETTER = "A-Za-z\u00c0-\u1fff\uac00-\ud7af"
_SIGN = r"[!-/:-@\[-`{-~]"
# Tokenizers first split text into words, numbers and signs like these, so each of them is at least one token.
_WORD = re.compile(rf"{_SIGN}?([{_LETTER}][{_LETTER}']*|[0-9]+)|{_SIGN}+|[{_HAN}]{{1,4}}|[{_KANA}]{{1,12}}")


def is_whole(finish_reason: str) -> bool:
    return finish_reason.lower() in _WHOLE


def why_unfinished(response: ModelResponse, *, has_tools: bool) -> str | None:
    details = response.provider_details or {}
    if refusal := details.get("refusal"):
        return f"The model refused: {shorten(str(refusal), 1000)}"
    reason = str(details.get("finish_reason") or response.finish_reason)
    if response.tool_calls and (is_whole(reason) or reason == "tool_calls"):
        return None if has_tools else _UNFINISHED["tool_calls"]
    if not is_whole(reason):
        return _UNFINISHED.get(reason, f"The host ended the answer early, with the reason '{shorten(reason, 200)}'.")
    if not answer_in(response).strip():
        return "The model gave an empty answer. Some hosts do so when the prompt does not fit the model's context."
    return None


def answer_in(response: ModelResponse) -> str:
    """The text without the thinking. Some chat templates open `<think>` in the prompt, so only its end is seen."""
    text = "".join(part.content for part in response.parts if isinstance(part, TextPart))
    end = _END_OF_THINKING.search(text)
    if end and not response.thinking and "<think>" not in text[: end.start()]:
        return text[end.end() :].strip()
    return without_thinking(text).lstrip("\n")


def why_truncated(messages: Sequence[ModelMessage], usage: RequestUsage, context_tokens: int | None) -> str | None:
    """Ollama silently cuts a prompt to the size of the context, so a prompt that fills that counts as cut."""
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
