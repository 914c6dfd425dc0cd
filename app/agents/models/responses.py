"""Whether a model's response is a whole answer."""

import re

from pydantic_ai.messages import ModelResponse, TextPart

from app.agents.text import shorten, without_thinking

# Hosts have words of their own for an answer that broke off, so only a list of the good ones is safe.
_WHOLE = {"stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete"}
_UNFINISHED = {
    "length": "The model reached its token limit before it had finished.",
    "content_filter": "The host's content filter stopped the answer.",
    "tool_calls": "The model asked for a tool, and it has none here.",
}
_END_OF_THINKING = re.compile(r"(?<![ `'\"(])</think>")  # and not a mention of the tag


def is_whole(finish_reason: str) -> bool:
    return finish_reason.lower() in _WHOLE


def why_unfinished(response: ModelResponse) -> str | None:
    details = response.provider_details or {}
    if refusal := details.get("refusal"):
        return f"The model refused: {shorten(str(refusal), 1000)}"
    reason = "tool_calls" if response.tool_calls else str(details.get("finish_reason") or response.finish_reason)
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
