import asyncio
import json
from dataclasses import replace

import httpx
import jsonschema
import pytest

from app.agents.dynamic.client import DynamicAgents
from app.agents.http import agent_http_client
from app.agents.interface import AgentCall, Ending, Owner
from app.agents.transcript import Transcript
from app.dev.demo_agent import create_demo_agent
from app.expressions.answers import json_in
from app.kit.settings import Settings
from app.runs.message import SCHEMA_HEADING
from tests.support.serving import serve

OWNER = Owner("owner@example.com", None)


@pytest.fixture(scope="module")
async def demo():
    async with serve(create_demo_agent()) as url, agent_http_client() as http:
        yield DynamicAgents(http, Settings.model_construct(dynamic_agents_url=url), tokens=None)


def call_with(message):
    return AgentCall("demo", OWNER, "conversation-1", "task-1", message)


def delivery(payload):
    return "Review this.\n\nContext:\n" + json.dumps({"source": None, "event": None, "data": payload}, indent=2)


async def answer_to(demo, message):
    transcript = Transcript()
    assert (await demo.run(call_with(message), transcript)).ending is Ending.DONE
    return transcript


async def test_it_says_what_it_is_and_shows_one_tool_call(demo):
    transcript = await answer_to(demo, "Say hello.")
    assert "demo agent, not a model" in transcript.text
    assert "`Say hello.`" in transcript.text
    names = [event["artifact"]["name"] for event in transcript.events]
    assert names == ["tool_notification_start", "tool_notification_end"]


@pytest.mark.parametrize(
    ("message", "account"),
    [
        (delivery({"pull_request": {"number": 42, "title": "Fix the build"}}), "#42:** `Fix the build`"),
        (delivery({"issue": {"number": 1, "title": "`x`\n# [a](b)"}}), "#1:** `` `x` # [a](b) ``\n"),
        (delivery({"pull_request": None, "level": 3}), "`pull_request`, `level`"),
        ("Explain.\n\nContext:\nnot JSON", "`Explain. Context: not JSON`"),
        ("x" * 10_000, f"`{'x' * 300}…`"),
    ],
    ids=["pull request", "markup stays text", "other payload", "no payload", "long prompt"],
)
async def test_it_describes_what_it_was_sent(demo, message, account):
    assert account in (await answer_to(demo, message)).text


async def test_a_cancelled_turn_closes_without_finishing(demo, monkeypatch):
    monkeypatch.setattr("app.dev.demo_agent.PAUSE_SECONDS", 0.5)
    transcript = Transcript()
    running = asyncio.create_task(demo.run(call_with("Hello"), transcript))
    while not (transcript.events or running.done()):
        await asyncio.wait([running], timeout=0.005)
    await demo.cancel(call_with("Hello"))
    assert (await running).ending is Ending.UNKNOWN


async def test_a_misspelt_agent_does_not_run_on_it(demo):
    assert [(await demo.probe(name, OWNER)).usable for name in ("demo", "modle")] == [True, False]
    transcript = Transcript()
    outcome = await demo.run(replace(call_with("Hello"), agent_id="modle"), transcript)
    assert (outcome.ending, transcript.text) == (Ending.FAILED, "")


FINDING = {
    "type": "object",
    "additionalProperties": False,
    "required": ["line", "severity"],
    "properties": {
        "line": {"type": "integer", "minimum": 10},
        "severity": {"enum": ["low", "high"]},
        "confidence": {"type": "number", "exclusiveMinimum": 0, "maximum": 1},
        "title": {"type": ["string", "null"], "maxLength": 5},
        "ticket": {"type": "string", "pattern": "^OPS-", "examples": ["OPS-1"]},
        "fixed": {"anyOf": [{"type": "boolean"}, {"type": "null"}]},
        "related": {"type": "array", "items": {"$ref": "#"}},
    },
}


@pytest.mark.parametrize(
    "schema", [FINDING, {}, {"type": "string"}, {"type": "integer"}, {"items": {"type": "string"}, "minItems": 2}]
)
async def test_both_demo_agents_give_an_answer_that_fits_a_schema(demo, monkeypatch, schema):
    monkeypatch.setattr("app.dev.demo_agent.PAUSE_SECONDS", 0)
    message = f"{delivery({'level': 3})}\n\n{SCHEMA_HEADING}{json.dumps(schema)}\n\nIt is now noon."
    async with httpx.AsyncClient(transport=httpx.ASGITransport(create_demo_agent()), base_url="http://demo") as http:
        reply = await http.post("/v1/chat/completions", json={"messages": [{"role": "user", "content": message}]})
    [choice] = json.loads(reply.text.partition("\n")[0].removeprefix("data: "))["choices"]
    for answer in ((await answer_to(demo, message)).text, choice["delta"]["content"]):
        jsonschema.validate(json_in(answer, schema.get("type")), schema)
