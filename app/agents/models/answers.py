"""Whether a model's response is a whole answer to the whole prompt."""

import re
from collections.abc import Sequence

from cachetools import LRUCache
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ThinkingPart
from pydantic_ai.usage import RequestUsage
from pydantic_core import from_json

from app.agents.text import shorten, without_thinking

# Hosts have words of their own for an answer that broke off, so only a list of the good ones is safe.
_WHOLE = {"stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete", "tool_calls", "tool_use"}
_UNFINISHED = {
    "length": "The model reached its token limit before it had finished",
    "content_filter": "The host's content filter stopped the answer",
}
_END_OF_THINKING = re.compile(r"(?<![ `'\"(])</think>")  # and not a mention of the tag

SMALLEST_CONTEXT = 500  # a count below this is a stand-in, or leaves out a cache that it does not mention
MARGIN = 1.3  # for tokenizers that join more than the usual ones
TOLERANCE = 8  # tokens by which a cut prompt may miss the size of the context
MOST_COUNTS = 10_000

_KANA, _HAN = "\u3040-\u30ff", "\u3400-\u9fff"
_LETTER = "A-Za-z\u00c0-\u1fff\uac00-\ud7af"
_SIGN = r"[!-/:-@\[-`{-~]"
# Tokenizers first split text into words, numbers and signs like these, so each of them is at least one token.
_WORD = re.compile(rf"{_SIGN}?([{_LETTER}][{_LETTER}']*|[0-9]+)|{_SIGN}+|[{_HAN}]{{1,4}}|[{_KANA}]{{1,12}}")


class WordCounts:
    """Each round of a loop sends all of the earlier texts again, so a count is kept. The text is not."""

    def __init__(self) -> None:
        self._by_hash: LRUCache[int, int] = LRUCache(MOST_COUNTS)

    def of(self, text: str) -> int:
        if (count := self._by_hash.get(hash(text))) is None:
            count = self._by_hash[hash(text)] = sum(1 for _ in _WORD.finditer(text))
        return count


def is_whole(finish_reason: str) -> bool:
    return finish_reason.lower() in _WHOLE


def finish_reason_of(response: ModelResponse) -> str | None:
    """In the host's own word. None if the stream ended before it."""
    details = response.provider_details or {}
    reason = details.get("finish_reason") or details.get("block_reason") or response.finish_reason
    return str(reason) if reason else None


def why_unfinished(response: ModelResponse, *, has_tools: bool) -> str | None:
    if refusal := (response.provider_details or {}).get("refusal"):
        return f"The model refused: {shorten(str(refusal), 1000)}"
    reason, calls = finish_reason_of(response) or "", response.tool_calls
    asks_for_tool = reason in ("tool_calls", "tool_use", "function_call")
    if (calls or asks_for_tool) and not has_tools:
        return "The model asked for a tool, and it has none here."
    if not is_whole(reason):
        meaning = _UNFINISHED.get(response.finish_reason or "", "The host ended the answer early")
        return f"{meaning}, with the reason '{shorten(reason, 200)}'."
    if (asks_for_tool and not calls) or (calls and _breaks_off(calls[-1].args)):
        return "The model's tool calls were cut off, perhaps at its token limit, so none of them was made."
    if not (calls or answer_in(response).strip()):
        return "The model gave an empty answer. Some hosts do so when the prompt does not fit the model's context."
    return None


def _breaks_off(arguments: object) -> bool:
    """Some hosts give the reason `tool_calls` for any reply that began one, even at the token limit."""
    if isinstance(arguments, str) and arguments.strip():
        try:
            from_json(arguments)
        except ValueError as error:
            return str(error).startswith("EOF")
    return False


def answer_in(response: ModelResponse) -> str:
    """The text without the thinking. Some chat templates open `<think>` in the prompt, so only its end is seen."""
    text = "".join(part.content for part in response.parts if isinstance(part, TextPart))
    end = _END_OF_THINKING.search(text)
    if end and not response.thinking and "<think>" not in text[: end.start()]:
        return text[end.end() :].strip()
    return without_thinking(text).lstrip("\n")


def why_truncated(
    messages: Sequence[ModelMessage],
    response: ModelResponse,
    context_tokens: int | None,
    words: WordCounts,
    *,
    cuts_prompts: bool,
) -> str | None:
    """Ollama silently cuts a prompt to the size of the context, so a prompt that fills that counts as cut."""
    if finish_reason_of(response) == "model_context_window_exceeded":
        return "The model's context was full before it had finished."
    usage = response.usage
    fills_context = context_tokens is not None and usage.input_tokens >= context_tokens - TOLERANCE
    if not (cuts_prompts and (fills_context or _counts_too_few(messages, usage, context_tokens, words))):
        return None
    return (
        f"The host read only {usage.input_tokens} tokens of a longer prompt, so the model did not see all of it. "
        "Shorten the prompt, or give the model a larger context (OLLAMA_CONTEXT_LENGTH, in Ollama)."
    )


def _counts_too_few(
    messages: Sequence[ModelMessage], usage: RequestUsage, context_tokens: int | None, words: WordCounts
) -> bool:
    # Ollama drops whole messages where it can, so its count may be well short of the context.
    limits = [context_tokens] if context_tokens else []
    if (read := usage.input_tokens) >= SMALLEST_CONTEXT:
        # A count that is a usual size of context is suspect, and gets no margin. Any other may leave cached tokens out.
        is_round = min(read % 1024, -read % 1024) <= TOLERANCE
        limits.append(read if is_round else int(MARGIN * (read + usage.cache_read_tokens + usage.cache_write_tokens)))
    if not limits:
        return False
    # Chat templates leave earlier thinking out.
    parts = (part for message in messages for part in message.parts if not isinstance(part, ThinkingPart))
    texts = (text for part in parts if isinstance(text := getattr(part, "content", None), str))
    return sum(map(words.of, texts)) > min(limits)
