"""Hosts of OpenAI's API, which behave as the real ones are reported to."""

import asyncio
import json
from codecs import BOM_UTF8
from dataclasses import replace

import pytest
from starlette.responses import RedirectResponse

from app.agents.agents_file import AgentEntry
from app.agents.endpoint import Key
from app.agents.interface import CallError, Ending, Outcome
from app.agents.models.client import ChatModel
from app.agents.models.openai import OpenAiHost
from app.agents.text import CUT_MARK
from app.agents.transcript import Transcript
from tests.support.agent import endless, refuses, responds, streams
from tests.support.hosts import CALL, KEY, ask
from tests.support.scripted import END, completes, counts, data, delta
from tests.support.serving import nobody_listening, serve

COMPLETIONS = "/v1/chat/completions"
SO_FAR, STOP = delta(content="So far"), delta("stop")
WHY = "The host's own words"


@pytest.fixture
def endpoint(scripted, endpoint_at):
    return endpoint_at(f"{scripted.url}/v1", key=Key(KEY))


async def run(endpoint, model="small", call=CALL, system_prompt=None, **options):
    """The outcome and the answer, or else the text so far."""
    transcript, client = Transcript(), ChatModel(OpenAiHost(endpoint, model, **options), system_prompt)
    try:
        return Outcome(Ending.DONE), (await ask(client, call=call, transcript=transcript)).text
    except CallError as error:
        return error.outcome, transcript.text


@pytest.fixture
def given(scripted, endpoint):
    """The outcome and the text of a call that gets this reply."""

    async def given(reply, **options):
        scripted.script(COMPLETIONS, reply)
        result = await run(endpoint, **options)
        assert len(scripted.received) == 1  # the SDK's own retries are off
        return result

    return given


def error(code=None, kind=None):
    return {"error": {"message": WHY, "code": code, "type": kind}}


def usage(prompt_tokens, cached=0):
    return counts(prompt_tokens, 2, cached)


def natively(reason):
    return data({"choices": [{"delta": {}, "finish_reason": "stop", "native_finish_reason": reason}]})


def then(ending):
    """A stream that finishes its answer, and then does not end as it should."""

    async def reply(wire):
        await wire.write(SO_FAR, STOP)
        await ending(wire)

    return reply


class TestRequest:
    async def test_the_host_gets_the_key_and_the_messages_and_nothing_else(self, given, scripted, monkeypatch):
        for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
            monkeypatch.setenv(name, "meant-for-another")
        parameters = {"temperature": 0, "max_tokens": 9}
        outcome, text = await given(completes("All ", "good."), system_prompt="Be brief.", parameters=parameters)
        assert (outcome.ending, text) == (Ending.DONE, "All good.")
        (request,) = scripted.received
        assert request.body == parameters | {
            "model": "small",
            "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": CALL.message}],
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        assert request.headers["Authorization"] == f"Bearer {KEY}"
        assert "X-User-Context" not in request.headers
        assert "meant-for-another" not in str(request.headers)

    async def test_a_null_parameter_removes_a_field_that_a_host_refuses(self, given, scripted):
        await given(completes("Hi"), parameters={"stream_options": None})
        assert "stream_options" not in scripted.received[0].body

    @pytest.mark.parametrize("path", ["", "/", "/chat/completions"])
    async def test_azure_gets_its_api_version_and_its_own_header(self, scripted, endpoint_at, path):
        url = f"{scripted.url}/openai/deployments/gpt{path}?api-version=2024-10-21"
        entry = AgentEntry(protocol="openai", url=url, allow="everyone")
        scripted.script("/openai/deployments/gpt/chat/completions", completes("Hi"))
        assert (await run(endpoint_at(entry.url, key=Key(KEY, "api-key"))))[1] == "Hi"
        (request,) = scripted.received
        assert (request.query, request.headers["api-key"]) == ("api-version=2024-10-21", KEY)
        assert "Authorization" not in request.headers


WHOLE = {
    "Mistral's parts": streams(delta(content=[{"type": "text", "text": "So "}]), delta(content="far"), STOP, END),
    "no finish reason": streams(SO_FAR, END),
    "no [DONE]": streams(SO_FAR, STOP),
    "no last blank line": streams(SO_FAR, b"data: [DONE]"),
    "TGI's word for stop": streams(SO_FAR, delta("eos_token")),
    "keep-alives": streams(b": OPENROUTER PROCESSING\n\n", SO_FAR, b"event: ping\ndata: 1\n\n", STOP, END),
    "Azure's first chunk": streams(data({"choices": [], "model": "", "prompt_filter_results": []}), SO_FAR, STOP),
    "usage after the end": streams(SO_FAR, STOP, usage(7), END),
    "a break after the end": then(lambda wire: wire.write(b'data: {"usa')),
    "not streamed": responds(200, {"choices": [{"message": {"content": "So far"}, "finish_reason": "stop"}]}),
    "think tags": completes("<th", "ink>Hm.</thi", "nk>", "\n\n", "So far"),
    "think tags that the template opened": completes("Hm.\n", "</think>", "\n\nSo far"),
    "the same, on one line": completes("Hm.", "</think>", "So far"),
    "thinking tags": completes("<thinking>Hm.</thinking>\n", "So far"),
    "a byte-order mark": streams(BOM_UTF8, SO_FAR, STOP),
    "a router's word for stop": streams(SO_FAR, natively("completed")),
    "no function call": streams(delta(content="So far", function_call=None), STOP),
    "a field for thinking": streams(delta(reasoning_content="Hm."), delta(reasoning="Ah."), SO_FAR, STOP),
    "a part for thinking": streams(delta(content=[{"type": "thinking", "thinking": "Hm."}]), SO_FAR, STOP),
}

BROKEN = {
    "the token limit": (streams(SO_FAR, delta("length"), END), "token limit"),
    "a filter": (streams(SO_FAR, delta("content_filter"), END), "content filter"),
    "a reason without a delta": (streams(SO_FAR, data({"choices": [{"finish_reason": "length"}]}), END), "token limit"),
    "stop after a bad reason": (streams(SO_FAR, delta("length"), STOP, END), "token limit"),
    "a bad reason after stop": (streams(SO_FAR, STOP, delta("error"), END), "'error'"),
    **{
        reason: (streams(SO_FAR, delta(reason), END), f"'{reason}'")
        for reason in ("network_error", "repetition", "content_filter: PROHIBITED_CONTENT", "abort")
    },
    "a refusal": (streams(SO_FAR, delta(refusal=WHY), STOP), WHY),
    "a tool call": (streams(SO_FAR, delta(tool_calls=[{"index": 0, "function": {"name": "rm"}}]), STOP), "a tool"),
    "an old tool call": (streams(SO_FAR, delta(function_call={"name": "rm"}), STOP, END), "a tool"),
    "a router's stop at the limit": (streams(SO_FAR, natively("MAX_TOKENS"), END), "MAX_TOKENS"),
    "an error object": (streams(SO_FAR, data(error()), END), WHY),
    "an error string": (streams(SO_FAR, data({"error": WHY}), END), WHY),
    "an error after stop": (streams(SO_FAR, STOP, data(error()), END), WHY),
    "an error in the choice": (streams(SO_FAR, data({"choices": [error()]}), END), WHY),
    "an error event": (streams(SO_FAR, f"event: error\ndata: {WHY}\n\n".encode(), END), WHY),
    "llama.cpp's error line": (streams(SO_FAR, b"error: %s\n\n" % json.dumps({"message": WHY}).encode(), END), WHY),
    "vLLM's error": (streams(SO_FAR, data({"object": "error", "message": WHY, "code": 400}), END), WHY),
    "Gemini's error": (streams(SO_FAR, data([error(400)]), END), WHY),
    "a bare error": (streams(SO_FAR, json.dumps(error()).encode()), WHY),
    "an event too large": (streams(SO_FAR, delta(content="x" * 5 * 2**20), STOP), "too large"),
}


class TestAnswer:
    @pytest.mark.parametrize("reply", WHOLE.values(), ids=WHOLE)
    async def test_a_whole_answer_succeeds_without_the_thinking(self, given, reply):
        outcome, text = await given(reply)
        assert (outcome.ending, text) == (Ending.DONE, "So far")

    @pytest.mark.parametrize("text", ["Close it with `</think>`.", "Write:\n<think>\nx\n</think>\nlike so.", "  - a"])
    async def test_an_answer_that_only_speaks_of_thinking_stays_as_it_is(self, given, text):
        assert (await given(completes(*text)))[1] == text

    @pytest.mark.parametrize(("reply", "why"), BROKEN.values(), ids=BROKEN)
    async def test_a_broken_answer_fails_says_why_and_keeps_its_text(self, given, reply, why):
        outcome, text = await given(reply)
        assert (outcome.ending, text) == (Ending.FAILED, "So far")
        assert why in outcome.reason

    @pytest.mark.parametrize(
        "fragments", [[], [""], [" \n"], ["<think>Hm."], ["<think>Hm.</think>"], ["Hm.\n</think>"]]
    )
    async def test_an_empty_answer_fails(self, given, fragments):
        outcome, _ = await given(completes(*fragments))
        assert outcome.ending is Ending.FAILED
        assert "empty answer" in outcome.reason

    async def test_a_stream_of_nothing_but_its_end_fails(self, given):
        assert (await given(streams(END)))[0].ending is Ending.FAILED

    @pytest.mark.parametrize(
        ("reply", "kept"),
        [
            pytest.param(streams(SO_FAR), "So far", id="closed"),
            pytest.param(lambda wire: wire.write(SO_FAR), "So far", id="broken"),
            pytest.param(streams(SO_FAR, b'data: {"choices": [\n\n', STOP, END), "So far", id="a gap"),
            pytest.param(streams(), "", id="no chunk"),
            pytest.param(responds(200, b"<html>", "text/html"), "", id="a page"),
        ],
    )
    async def test_a_stream_that_is_cut_off_is_not_taken_for_whole(self, given, reply, kept):
        outcome, text = await given(reply)
        assert (outcome.ending, text) == (Ending.UNKNOWN, kept)

    async def test_a_finished_answer_does_not_wait_long_for_its_token_count(self, given, monkeypatch):
        monkeypatch.setattr("app.agents.models.chunks.USAGE_SECONDS", 0.05)
        assert (await given(then(lambda _: asyncio.Event().wait())))[0].ending is Ending.DONE

    async def test_an_endless_answer_is_given_up_and_marked(self, given):
        outcome, text = await given(endless(delta(content="x" * 1_000_000)))
        assert (outcome.ending, text.endswith(CUT_MARK)) == (Ending.FAILED, True)


class TestRefusal:
    @pytest.mark.parametrize(
        ("reply", "ending"),
        [
            *[(refuses(status, error()), Ending.FAILED) for status in (400, 401, 402, 403, 404)],
            *[(refuses(status, error()), Ending.UNAVAILABLE) for status in (429, 503, 529)],
            *[(refuses(status, error()), Ending.NOT_STARTED) for status in (408, 500, 502, 504)],
            (refuses(429, error("insufficient_quota")), Ending.FAILED),
            (refuses(429, error("credit_balance_exhausted")), Ending.FAILED),
            (refuses(429, error(kind="exceeded_current_quota_error")), Ending.FAILED),
            (refuses(429, {"error": {"message": f"Insufficient balance. {WHY}", "code": "1113"}}), Ending.FAILED),
            (refuses(429, {"error": {"message": f"Request too large for gpt-4o. {WHY}"}}), Ending.FAILED),
            (refuses(429, {"error": {"message": f"Check your plan and billing details. {WHY}"}}), Ending.UNAVAILABLE),
            (refuses(400, [error(400)]), Ending.FAILED),
            (refuses(429, [error(429)]), Ending.UNAVAILABLE),
            (refuses(422, {"detail": [{"msg": WHY}]}), Ending.FAILED),
            (refuses(400, {"error": {"message": "Provider error", "metadata": {"raw": WHY}}}), Ending.FAILED),
            (responds(500, WHY.encode(), "text/plain"), Ending.NOT_STARTED),
            (responds(200, error(429)), Ending.UNAVAILABLE),
            (streams(b": OPENROUTER PROCESSING\n\n", data(error(429))), Ending.UNAVAILABLE),
            (streams(delta(role="assistant"), data(error(kind="overloaded_error"))), Ending.UNAVAILABLE),
            (streams(data(error(529))), Ending.UNAVAILABLE),
            (streams(data(error("insufficient_quota"))), Ending.FAILED),
            (streams(SO_FAR, data(error(429))), Ending.UNAVAILABLE),
            (streams(SO_FAR, data(error(502))), Ending.NOT_STARTED),
        ],
    )
    async def test_the_ending_says_what_may_help_and_the_reason_is_the_hosts(self, given, reply, ending):
        outcome, _ = await given(reply)
        assert outcome.ending is ending
        assert WHY in outcome.reason

    async def test_a_busy_host_is_left_alone_for_as_long_as_it_asks(self, given):
        assert (await given(refuses(429, retry_after=60)))[0].retry_after == 60

    @pytest.mark.parametrize("shown", [KEY, f"{KEY[:6]}*****{KEY[-4:]}", f"...{KEY[-4:]}", KEY[:10]])
    @pytest.mark.parametrize(
        "reply",
        [
            lambda words: refuses(401, {"error": {"message": words}}),
            lambda words: streams(data({"error": words})),
        ],
    )
    async def test_no_part_of_the_key_is_repeated(self, given, reply, shown):
        outcome, _ = await given(reply(f"Incorrect API key provided: {shown} is revoked."))
        assert "Incorrect API key provided: [token] is revoked." in outcome.reason


PROSE = "The quick brown fox jumps over the lazy dog. " * 1000  # 10,000 tokens


class TestCutPrompt:
    @pytest.mark.parametrize(
        ("prompt", "count"),
        [
            pytest.param(PROSE, usage(4096), id="Ollama's default"),
            pytest.param(PROSE, usage(8191), id="only just too long"),
            pytest.param(PROSE, usage(4096, cached=4095), id="cut as last time"),
            pytest.param(PROSE, usage(5000), id="another size"),
            pytest.param(json.dumps([{"id": n, "ok": True} for n in range(1000)]), usage(4096), id="JSON"),
            pytest.param("部署之前必须先运行迁移" * 2000, usage(4096), id="Chinese"),
        ],
    )
    async def test_a_prompt_that_the_host_has_cut_fails(self, given, prompt, count):
        outcome, _ = await given(streams(SO_FAR, STOP, count, END), call=replace(CALL, message=prompt))
        assert outcome.ending is Ending.FAILED
        assert "OLLAMA_CONTEXT_LENGTH" in outcome.reason

    @pytest.mark.parametrize(
        ("prompt", "count"),
        [
            pytest.param(PROSE, usage(10_010), id="whole"),
            pytest.param(PROSE, usage(10_240), id="whole, and a round number"),
            pytest.param(PROSE, usage(1500, cached=8500), id="cached tokens counted apart"),
            pytest.param(PROSE, usage(5), id="cached tokens not counted"),
            pytest.param(PROSE, b"", id="no count"),
            pytest.param(("=" * 80 + "\n" + " " * 120) * 1000, usage(2048), id="rules and spaces"),
            pytest.param("A" * 100_000, usage(4096), id="one letter"),
        ],
    )
    async def test_a_whole_prompt_raises_no_alarm(self, given, prompt, count):
        outcome, _ = await given(streams(SO_FAR, STOP, count, END), call=replace(CALL, message=prompt))
        assert outcome.ending is Ending.DONE


@pytest.mark.parametrize(
    ("completions", "usable"),
    [(refuses(400, {"error": {"message": "messages: at least one is required"}}), True), (refuses(401), False)],
)
async def test_a_key_that_the_list_of_models_refuses_is_tried_where_it_is_used(scripted, endpoint, completions, usable):
    scripted.script("/v1/models", refuses(401))
    scripted.script(COMPLETIONS, completions)
    assert (await ChatModel(OpenAiHost(endpoint, "claude")).probe("a", CALL.owner)).usable is usable
    assert scripted.received[-1].body["messages"] == []


async def test_a_key_does_not_follow_a_redirect(scripted, endpoint_at):
    async with serve(RedirectResponse(scripted.url + COMPLETIONS), lifespan="off") as url:
        outcome, _ = await run(endpoint_at(url, key=Key(KEY)))
    assert (outcome.ending, scripted.received) == (Ending.FAILED, [])


@pytest.mark.parametrize(
    ("served", "model", "usable"),
    [(["a"], None, True), (["a", "b"], None, False), (["a:latest", "b"], "a", True), (["b"], "a", None)],
)
async def test_the_probe_looks_for_the_model(scripted, endpoint, served, model, usable):
    scripted.script("/v1/models", responds(200, {"data": [{"id": name} for name in served]}))
    assert (await ChatModel(OpenAiHost(endpoint, model)).probe("a", CALL.owner)).usable is usable


async def test_without_a_name_the_only_model_is_used(scripted, endpoint):
    scripted.script("/v1/models", responds(200, {"data": [{"id": "only"}]}))
    await run(endpoint, model=None)
    assert scripted.received[-1].body["model"] == "only"


async def test_a_hosted_endpoint_is_reached_through_the_proxy(scripted, endpoint_at, monkeypatch):
    scripted.script(COMPLETIONS, completes("Hi"))
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", scripted.url)
    assert (await run(endpoint_at("http://model.invalid/v1", through_proxy=True)))[1] == "Hi"
    assert scripted.received[0].headers["Host"] == "model.invalid"

    async with nobody_listening() as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("https_proxy", proxy)
        assert (await run(endpoint_at("https://model.invalid", through_proxy=True)))[0].ending is Ending.UNAVAILABLE
        assert (await run(endpoint_at(f"{scripted.url}/v1", through_proxy=True)))[1] == "Hi"


async def test_a_proxy_that_refuses_the_tunnel_proves_that_nothing_was_sent(scripted, endpoint_at, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("https_proxy", scripted.url)
    assert (await run(endpoint_at("https://model.invalid", through_proxy=True)))[0].ending is Ending.UNAVAILABLE
