"""A model's tool calls, at a host of OpenAI's API."""

import pytest

from app.agents.interface import AgentCall, Owner
from app.agents.models.client import ChatModel
from app.agents.models.conversation import PromptTooLong, ToolDefinition, ToolResult, UserMessage
from app.agents.models.openai import OpenAiHost
from app.agents.transcript import Transcript
from tests.support.scripted import calls_tools, completes, rounds, too_long

CALL = AgentCall("a", Owner("owner@example.com", "owner-subject"), "conversation-1", "task-1", "Review")
DIFF = ToolDefinition("github.get_diff", "Gets a diff.", {"type": "object", "properties": {"n": {"type": "integer"}}})


async def test_a_call_and_its_result_go_back_to_the_host(scripted, endpoint_at):
    scripted.script("/chat/completions", rounds(calls_tools((DIFF.name, {"n": 7})), completes("Fine."), too_long()))
    model, messages = ChatModel(OpenAiHost(endpoint_at(scripted.url), "small")), [UserMessage("Review")]
    reply = await model.request(CALL, messages, Transcript(), [DIFF])
    (call,) = reply.tool_calls
    assert (call.tool, call.arguments, reply.usage.input_tokens) == (DIFF.name, {"n": 7}, 100)
    messages += [reply.message, ToolResult(call.id, "+1 -1")]
    reply = await model.request(CALL, messages, Transcript(), [DIFF])
    assert reply.text == "Fine."
    assert scripted.received[-1].body["messages"][-1] == {"role": "tool", "tool_call_id": call.id, "content": "+1 -1"}
    with pytest.raises(PromptTooLong):
        await model.request(CALL, [*messages, reply.message], Transcript(), [DIFF])
