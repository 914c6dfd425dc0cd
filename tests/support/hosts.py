"""What each host of models sends, as frames for `Scripted` to play.

Each has a reply that thinks and then calls `github__get_diff` with `{"n": 7}`, and one that answers "So far".
"""

import json
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from zlib import crc32

from app.agents.interface import AgentCall, Owner
from app.agents.models.conversation import ToolDefinition, UserMessage
from app.agents.transcript import Transcript
from tests.support.agent import frame, responds, streams
from tests.support.scripted import END, counts, data, delta

TOOL, THOUGHT, SIGNATURE = "github__get_diff", "Let me look.", "c2lnbmVk"
KEY = "sk-q7Zp41LmW0vRt9"
CALL = AgentCall("a", Owner("owner@example.com", "owner-subject"), "conversation-1", "task-1", "Review é 😀")
DIFF = ToolDefinition("github.get_diff", "Gets a diff.", {"type": "object", "properties": {"n": {"type": "integer"}}})


async def ask(model, *later, call=CALL, transcript=None, **options):
    """The reply to the prompt and the `later` messages."""
    return await model.request(call, [UserMessage(call.message), *later], transcript or Transcript(), **options)


@dataclass(frozen=True, kw_only=True)
class Dialect:
    entry: dict  # in AGENTS_FILE
    path: str
    key_header: str
    answering: list[bytes]
    calling: list[bytes]
    finish: Callable[[str], list[bytes]]  # with a count of 120 tokens in, of which 100 were cached, and 9 out
    reasons: dict[str, str]  # its words for `stop`, `tool_calls`, `length` and `content_filter`
    refuses: Callable[[int, str], Callable]
    overloaded: bytes  # in the stream
    too_long: str
    schema_field: str
    content_type: str = "text/event-stream"
    parameters: dict = field(default_factory=lambda: {"max_tokens": 77})

    def plays(self, *frames):
        async def reply(wire):
            await wire.start(200, self.content_type)
            await streams(*frames)(wire)

        return reply

    def answers(self, reason="stop"):
        return self.plays(*self.answering, *self.finish(self.reasons[reason]))

    def calls(self, reason="tool_calls"):
        return self.plays(*self.calling, *self.finish(self.reasons[reason]))


def _call(**function):
    return delta(tool_calls=[{"index": 0, "id": "call_1" if "name" in function else None, "function": function}])


_COMPLETIONS = {
    "answering": [delta(content="So "), delta(content="far")],
    "calling": [delta(reasoning_content=THOUGHT), _call(name=TOOL, arguments='{"n"'), _call(arguments=": 7}")],
    "finish": lambda reason: [delta(reason), counts(120, 9, cached=100), END],
    "reasons": {reason: reason for reason in ("stop", "tool_calls", "length", "content_filter")},
    "refuses": lambda status, words: responds(status, {"error": {"message": words}}),
    "overloaded": data({"error": {"message": "Overloaded", "code": 503}}),
    "too_long": "This model's maximum context length is 8192 tokens.",
    "schema_field": "response_format",
}
OPENAI = Dialect(
    entry={"protocol": "openai", "model": "small"}, path="/chat/completions", key_header="Authorization", **_COMPLETIONS
)
AZURE = Dialect(
    entry={"protocol": "azure", "model": "gpt"},
    path="/openai/v1/chat/completions",
    key_header="api-key",
    **_COMPLETIONS,
)


def _event(name, **fields):
    return frame(name, type=name, **fields)


def _block(index, start, *deltas):
    return [
        _event("content_block_start", index=index, content_block=start),
        *(_event("content_block_delta", index=index, delta=each) for each in deltas),
        _event("content_block_stop", index=index),
    ]


_MESSAGE = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sonnet-5-5", "content": []}
_USAGE = {"input_tokens": 20, "cache_read_input_tokens": 100, "output_tokens": 1}
_START = [_event("message_start", message=_MESSAGE | {"usage": _USAGE}), _event("ping")]
_ERROR_TYPES = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}

ANTHROPIC = Dialect(
    entry={"protocol": "anthropic", "model": "claude-sonnet-5-5"},
    path="/v1/messages",
    key_header="x-api-key",
    answering=[*_START, *_block(0, {"type": "text", "text": ""}, {"type": "text_delta", "text": "So far"})],
    calling=[
        *_START,
        *_block(
            0,
            {"type": "thinking", "thinking": "", "signature": ""},
            {"type": "thinking_delta", "thinking": THOUGHT},
            {"type": "signature_delta", "signature": SIGNATURE},
        ),
        *_block(
            1,
            {"type": "tool_use", "id": "toolu_1", "name": TOOL, "input": {}},
            *({"type": "input_json_delta", "partial_json": text} for text in ('{"n"', ": 7}")),
        ),
    ],
    finish=lambda reason: [
        _event("message_delta", delta={"stop_reason": reason}, usage={"output_tokens": 9}),
        _event("message_stop"),
    ],
    reasons={"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"},
    refuses=lambda status, words: responds(
        status, {"type": "error", "error": {"type": _ERROR_TYPES.get(status, "api_error"), "message": words}}
    ),
    overloaded=_event("error", error={"type": "overloaded_error", "message": "Overloaded"}),
    too_long="prompt is too long: 200001 tokens > 200000 maximum",
    schema_field="output_config",
)


def _candidate(*parts, **fields):
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, **fields}],
        "modelVersion": "gemini-3.8-flash",
    }


_COUNTS = {"promptTokenCount": 120, "cachedContentTokenCount": 100, "candidatesTokenCount": 9}

GEMINI = Dialect(
    entry={"protocol": "gemini", "model": "gemini-3.8-flash"},
    path="/v1beta/models/gemini-3.8-flash:streamGenerateContent",
    key_header="x-goog-api-key",
    answering=[data(_candidate({"text": "So far"}))],
    calling=[
        data(_candidate({"text": THOUGHT, "thought": True})),
        data(_candidate({"functionCall": {"name": TOOL, "args": {"n": 7}}, "thoughtSignature": SIGNATURE})),
    ],
    finish=lambda reason: [data(_candidate(finishReason=reason) | {"usageMetadata": _COUNTS})],
    reasons={"stop": "STOP", "tool_calls": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"},
    refuses=lambda status, words: responds(status, {"error": {"code": status, "message": words}}),
    overloaded=json.dumps(
        {"error": {"code": 503, "message": "Overloaded", "status": "UNAVAILABLE"}}, indent=2
    ).encode(),
    too_long="The input token count (2000000) exceeds the maximum number of tokens allowed (1048576).",
    schema_field="responseJsonSchema",
    parameters={"generationConfig": {"maxOutputTokens": 77}},
)


def _aws(name, kind="event", **payload):
    """One message of AWS's binary event stream."""
    named = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in named.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = prelude + struct.pack(">I", crc32(prelude)) + headers + body
    return message + struct.pack(">I", crc32(message))


def _aws_block(index, *deltas):
    frames = [_aws("contentBlockDelta", contentBlockIndex=index, delta=each) for each in deltas]
    return [*frames, _aws("contentBlockStop", contentBlockIndex=index)]


_EXCEPTIONS = {400: "Validation", 401: "AccessDenied", 429: "Throttling", 500: "InternalServer"}
_AWS_USAGE = {"inputTokens": 20, "cacheReadInputTokens": 100, "outputTokens": 9, "totalTokens": 129}

BEDROCK = Dialect(
    entry={"protocol": "bedrock", "model": "us.anthropic.claude-sonnet-4-6", "region": "us-east-1"},
    path="/model/us.anthropic.claude-sonnet-4-6/converse-stream",
    key_header="Authorization",
    answering=[_aws("messageStart", role="assistant"), *_aws_block(0, {"text": "So far"})],
    calling=[
        _aws("messageStart", role="assistant"),
        *_aws_block(0, {"reasoningContent": {"text": THOUGHT}}, {"reasoningContent": {"signature": SIGNATURE}}),
        _aws("contentBlockStart", contentBlockIndex=1, start={"toolUse": {"toolUseId": "tooluse_1", "name": TOOL}}),
        *_aws_block(1, {"toolUse": {"input": '{"n"'}}, {"toolUse": {"input": ": 7}"}}),
    ],
    finish=lambda reason: [_aws("messageStop", stopReason=reason), _aws("metadata", usage=_AWS_USAGE)],
    reasons={
        "stop": "end_turn",
        "tool_calls": "tool_use",
        "length": "max_tokens",
        "content_filter": "content_filtered",
    },
    refuses=lambda status, words: responds(
        status,
        {"message": words},
        headers={"x-amzn-ErrorType": f"{_EXCEPTIONS.get(status, 'ServiceUnavailable')}Exception"},
    ),
    overloaded=_aws("throttlingException", "exception", message="Overloaded"),
    too_long="Input is too long for requested model.",
    schema_field="outputConfig",
    content_type="application/vnd.amazon.eventstream",
    parameters={"inferenceConfig": {"maxTokens": 77}},
)

DIALECTS = {dialect.entry["protocol"]: dialect for dialect in (OPENAI, AZURE, ANTHROPIC, GEMINI, BEDROCK)}
