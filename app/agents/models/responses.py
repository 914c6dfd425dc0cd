"""Whether a model's response is a whole answer."""

import re

from pydantic_ai.messages import ModelResponse, TextPart

from app.agents.text import shorten

# Hosts have words of their own for an answer that broke off, so only a list of the good ones is safe.
_WHOLE = {"stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete"}
_UNFINISHED = {
    "length": "The model reached its token limit before it had finished.",
    "content_filter": "The host's content filter stopped the answer.",
}
_END_OF_THINKING = re.compile(r"^</think>[ \t]*(\n|\Z)", re.MULTILINE)


def is_whole(finish_reason: str) -> bool:
    return finish_reason.lower() in _WHOLE


def why_unfinished(response: ModelResponse) -> str | None:
    details = response.provider_details or {}
    if refusal := details.get("refusal"):
        return f"The model refused: {shorten(str(refusal), 1000)}"
    if response.tool_calls:
        return "The model asked for a tool, and it has none here."
    reason = str(details.get("finish_reason") or response.finish_reason)
    if not is_whole(reason):
        return _UNFINISHED.get(reason, f"The host ended the answer early, with the reason '{shorten(reason, 200)}'.")
    if not _text(response).strip() or after_thinking(response) == "":
        return "The model gave an empty answer. Some hosts do so when the prompt does not fit the model's context."
    return None


def after_thinking(response: ModelResponse) -> str | None:
    """Some chat templates open `<think>` in the prompt, so only its end shows that the text began as thinking."""
    text = _text(response)
    end = _END_OF_THINKING.search(text)
    if end is None or response.thinking or "<think>" in text[: end.start()]:
        return None
    return text[end.end() :].strip()


def _text(response: ModelResponse) -> str:
    return "".join(part.content for part in response.parts if isinstance(part, TextPart))
