"""What holds for every host, each in its own dialect."""

import asyncio
import json
import sys
from dataclasses import replace

import pytest

from app.agents.interface import CallError, Ending
from app.agents.models.conversation import AssistantMessage, ModelError, PromptTooLong, ToolDefinition, ToolMessage
from app.agents.transcript import Transcript
from app.agents.usage import Meter
from app.kit.errors import CannotStart
from tests.support.agent import held, refuses, responds
from tests.support.hosts import (
    ANTHROPIC,
    AZURE,
    BEDROCK,
    CALL,
    DIALECTS,
    DIFF,
    GEMINI,
    KEY,
    SIGNATURE,
    THOUGHT,
    ask,
)
from tests.support.serving import nobody_listening
from tests.support.waiting import eventually

WHY = "The host's own words"
VERDICT = {"type": "object", "required": ["verdict"], "properties": {"verdict": {"type": "string"}}}
ANOTHERS = "meant-for-another"


@pytest.fixture(params=DIALECTS.values(), ids=DIALECTS)
def host(request):
    return request.param


@pytest.fixture
def failure(scripted, model_of, host):
    """The error of a request that gets this reply, and is not repeated."""
    model = model_of(host)

    async def failure(reply, **options):
        scripted.received.clear()
        scripted.script(host.path, reply)
        with pytest.raises(CallError) as raised:
            await ask(model, tools=[DIFF], **options)
        assert len(scripted.received) == 1
        return raised.value

    return failure


class Counting(Meter):
    def __init__(self):
        self.counted = []

    def add(self, tokens):
        self.counted.append(tokens)
        return tokens


def sent(scripted):
    return json.dumps(scripted.received[-1].body)


async def test_another_worker_goes_on_from_a_stored_reply_with_its_thinking(scripted, model_of, host):
    scripted.script(host.path, host.calls(), host.answers())
    transcript = Transcript()
    reply = await ask(model_of(host), tools=[DIFF], transcript=transcript)
    (call,) = reply.tool_calls
    assert (call.tool, call.arguments, reply.text, transcript.text) == (DIFF.name, {"n": 7}, "", "")
    assert (reply.usage.input_tokens, reply.usage.cache_read_tokens, reply.usage.output_tokens) == (120, 100, 9)

    answer = await ask(
        model_of(host),
        AssistantMessage(reply.text, reply.stored),
        ToolMessage(call.id, "+1 -1"),
        tools=[DIFF],
        transcript=transcript,
    )
    assert (answer.text, transcript.text, answer.tool_calls) == ("So far", "So far", [])
    assert "+1 -1" in sent(scripted)
    assert (SIGNATURE if host in (ANTHROPIC, GEMINI, BEDROCK) else THOUGHT) in sent(scripted)

    assert (
        await ask(model_of(host), AssistantMessage(reply.text, reply.stored), ToolMessage(call.id, "+1 -1"))
    ).text == "So far"  # as a repair is
    assert ("toolConfig" in scripted.received[-1].body) == (host is BEDROCK)  # which refuses calls without their tools


async def test_it_gets_its_key_and_parameters_and_nothing_from_the_environment(scripted, model_of, host, monkeypatch):
    names = "OPENAI_API_KEY OPENAI_ORG_ID AZURE_OPENAI_API_KEY ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN GOOGLE_API_KEY"
    for name in (*names.split(), "GOOGLE_GENAI_API_VERSION", "AWS_BEARER_TOKEN_BEDROCK"):
        monkeypatch.setenv(name, ANOTHERS)
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", f"anthropic-beta: {ANOTHERS}\nX-Other: {ANOTHERS}")
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    scripted.script(host.path, host.answers())
    await ask(model_of(host, parameters=host.parameters, system_prompt="Be brief."))
    (request,) = scripted.received
    assert request.headers[host.key_header].removeprefix("Bearer ") == KEY
    assert ANOTHERS not in str(request)
    assert ": 77" in sent(scripted)
    assert "Be brief." in sent(scripted)


async def test_a_stream_that_is_cut_anywhere_is_no_reply(failure, host):
    for frames in (host.answering, host.calling):
        for count in range(1, len(frames) + 1):
            assert (await failure(host.plays(*frames[:count]))).outcome.ending is Ending.UNKNOWN

    async def breaks(wire):
        await wire.start(200, host.content_type)
        await wire.write(*host.calling, host.answering[-1][:20])

    assert (await failure(breaks)).outcome.ending is Ending.UNKNOWN


async def test_a_reply_that_the_host_stops_fails_and_is_charged_for(failure, host):
    for reply, why in ((host.calls, "length"), (host.answers, "length"), (host.answers, "content_filter")):
        error = await failure(reply(why), call=replace(CALL, meter=(meter := Counting())))
        assert (error.outcome.ending, [usage.output_tokens for usage in meter.counted]) == (Ending.FAILED, [9])
        assert ("token limit" if why == "length" else "content filter") in error.outcome.reason


async def test_a_refusal_says_what_may_help_in_the_hosts_words_without_the_key(failure, host):
    endings = {400: Ending.FAILED, 401: Ending.FAILED, 429: Ending.UNAVAILABLE, 503: Ending.UNAVAILABLE}
    for status, ending in (endings | {500: Ending.NOT_STARTED}).items():
        outcome = (await failure(host.refuses(status, f"{WHY} on {KEY}"))).outcome
        assert outcome.ending is ending
        assert f"{WHY} on [token]" in outcome.reason
    assert (await failure(refuses(429, retry_after=60))).outcome.retry_after == 60
    assert isinstance(await failure(host.refuses(400, host.too_long)), PromptTooLong)


async def test_an_error_in_the_stream_counts_as_it_would_before_it(failure, host):
    outcome = (await failure(host.plays(*host.answering, host.overloaded))).outcome
    assert (outcome.ending, "Overloaded" in outcome.reason) == (Ending.UNAVAILABLE, True)


async def test_a_page_in_place_of_a_stream_is_no_reply(failure):
    error = await failure(responds(200, b"<html>Sign in to the proxy</html>", "text/html"))
    assert error.outcome.ending is Ending.UNKNOWN


async def test_a_host_that_is_down_is_waited_for_and_one_that_is_silent_is_given_up(scripted, model_of, host):
    async with nobody_listening() as url:
        with pytest.raises(CallError) as raised:
            await ask(model_of(host, url=url))
        assert raised.value.outcome.ending is Ending.UNAVAILABLE
        assert (await model_of(host, url=url).probe("a", CALL.owner)).usable is None
    scripted.script(host.path, held(asyncio.Event(), first=None))
    with pytest.raises(CallError, match="silence_seconds"):
        await ask(model_of(host, silence_seconds=0.2))


async def test_cancelling_disconnects_and_counts_what_had_come(scripted, model_of, host):
    transcript, disconnected, meter = Transcript(), asyncio.Event(), Counting()

    async def hangs(wire):
        try:
            await wire.start(200, host.content_type)
            await wire.write(*host.answering)
            await asyncio.Event().wait()
        finally:
            disconnected.set()

    scripted.script(host.path, hangs)
    asking = asyncio.create_task(ask(model_of(host), call=replace(CALL, meter=meter), transcript=transcript))
    await eventually(lambda: transcript.text, "the first words")
    asking.cancel()
    await eventually(disconnected.is_set, "the connection to close")
    await asyncio.wait([asking])
    assert (asking.cancelled(), [usage.estimated_calls for usage in meter.counted]) == (True, [1])


async def test_nothing_is_sent_once_the_lease_is_lost(scripted, model_of, host):
    async def lost():
        raise PermissionError

    with pytest.raises(PermissionError):
        await ask(model_of(host), call=replace(CALL, before_send=lost))
    assert scripted.received == []


async def test_requests_at_once_each_get_their_own_reply(scripted, model_of, host):
    gate, model = asyncio.Event(), model_of(host)
    scripted.script(host.path, held(gate, host.refuses(401, WHY), first=None), host.answers())
    first = asyncio.create_task(ask(model))
    await eventually(lambda: scripted.received, "the first request")
    assert (await ask(model)).text == "So far"
    gate.set()
    with pytest.raises(ModelError, match=WHY):
        await first


@pytest.mark.parametrize("schema", [{"$ref": "#/$defs/gone"}, {"type": "object", "properties": 3, "required": 4}])
async def test_a_wrong_tool_schema_is_sent_or_refused_but_breaks_nothing(scripted, model_of, host, schema):
    scripted.script(host.path, host.refuses(400, "Wrong schema"))
    with pytest.raises(ModelError, match="schema"):
        await ask(model_of(host), tools=[ToolDefinition("a.b", "", schema)])


class TestStructuredOutput:
    async def test_it_is_asked_for_unless_it_could_stand_in_the_way_of_a_tool(self, scripted, model_of, host):
        scripted.script(host.path, host.answers())
        await ask(model := model_of(host), output_schema=VERDICT)
        assert host.schema_field in sent(scripted)
        await ask(model, tools=[DIFF], output_schema=VERDICT)
        assert host.schema_field not in sent(scripted)

    async def test_a_host_that_refuses_it_is_asked_without(self, scripted, model_of, host):
        scripted.script(host.path, host.refuses(400, "Not supported"), host.answers())
        assert (await ask(model_of(host), output_schema=VERDICT)).text == "So far"
        assert [host.schema_field in str(each.body) for each in scripted.received] == [True, False]

    async def test_an_object_of_any_properties_is_not_narrowed_to_an_empty_one(self, scripted, model_of, host):
        scripted.script(host.path, host.answers())
        await ask(model_of(host), output_schema={"type": "object", "properties": {"labels": {"type": "object"}}})
        assert "additionalProperties" not in sent(scripted)


@pytest.mark.parametrize(("host", "mark"), [(ANTHROPIC, "cache_control"), (BEDROCK, "cachePoint")])
async def test_the_conversation_is_cached(scripted, model_of, host, mark):
    scripted.script(host.path, host.answers())
    await ask(model_of(host), tools=[DIFF])
    body = scripted.received[0].body
    assert mark in body or mark in str(body["messages"][-1])


async def test_a_gateway_can_have_anthropics_key_as_a_bearer_token(scripted, model_of):
    scripted.script(ANTHROPIC.path, ANTHROPIC.answers())
    await ask(model_of(ANTHROPIC, key_env="KEY", key_header="Authorization"))
    headers = scripted.received[0].headers
    assert (headers["Authorization"], headers["anthropic-version"]) == (f"Bearer {KEY}", "2023-06-01")


async def test_a_prompt_that_gemini_blocks_fails(scripted, model_of):
    scripted.script(GEMINI.path, GEMINI.plays(b'data: {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}\n\n'))
    with pytest.raises(ModelError, match="PROHIBITED_CONTENT"):
        await ask(model_of(GEMINI))


@pytest.mark.parametrize(("extra", "package"), [("gemini", "google.genai"), ("bedrock", "boto3")])
def test_a_missing_extra_stops_the_start(model_of, monkeypatch, extra, package):
    monkeypatch.delitem(sys.modules, f"app.agents.models.{extra}", raising=False)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(CannotStart, match=rf"autonomous-agents\[{extra}\]"):
        model_of(DIALECTS[extra])


async def test_a_parameter_that_bedrock_does_not_have_is_named(model_of):
    with pytest.raises(ModelError, match="max_tokens"):
        await ask(model_of(BEDROCK, parameters={"max_tokens": 9}))


async def test_bedrock_without_a_key_signs_with_the_processs_credentials(scripted, model_of, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", ANOTHERS)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    scripted.script(BEDROCK.path, BEDROCK.answers())
    with pytest.raises(ModelError, match="no AWS credentials"):
        await ask(model := model_of(BEDROCK, key=None))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    await ask(model)
    assert scripted.received[0].headers["Authorization"].startswith("AWS4-HMAC-SHA256 Credential=testing/")


@pytest.mark.parametrize(
    ("host", "path", "working"),
    [
        (ANTHROPIC, "/v1/models/claude-sonnet-5-5", responds(200, {})),
        (GEMINI, "/v1beta/models/gemini-3.8-flash", responds(200, {})),
        (AZURE, AZURE.path, AZURE.refuses(400, "Invalid 'messages': empty array.")),
        (BEDROCK, BEDROCK.path.removesuffix("-stream"), BEDROCK.refuses(400, "It must start with a user message.")),
    ],
)
async def test_the_probe_checks_the_key_and_the_model(scripted, model_of, host, path, working):
    unknown = host.refuses(404, f"There is no {host.entry['model']}")
    scripted.script(path, working, host.refuses(401, WHY), unknown, host.refuses(503, WHY))
    model = model_of(host)
    assert [(await model.probe("a", CALL.owner)).usable for _ in range(4)] == [True, False, False, None]
    assert KEY in scripted.received[0].headers[host.key_header]
