import pytest
from starlette.responses import RedirectResponse

from app.agents.endpoint import Key
from app.agents.interface import AgentCall, Ending, Owner
from app.agents.openai import ChatModel
from app.agents.transcript import Transcript
from tests.support.agent import refuses, responds, streams
from tests.support.scripted import completes, data, delta
from tests.support.serving import nobody_listening, serve

CALL = AgentCall("a", Owner("owner@example.com", "owner-subject"), "conversation-1", "task-1", "Review é 😀")
COMPLETIONS, KEY = "/v1/chat/completions", "the-key"
SO_FAR = delta(content="So far")


@pytest.fixture
def endpoint(scripted, endpoint_at):
    return endpoint_at(f"{scripted.url}/v1", key=Key(KEY))


async def turn(endpoint, model="small", **options):
    transcript = Transcript()
    return await ChatModel(endpoint, model, **options).run(CALL, transcript), transcript.text


async def test_the_model_gets_the_key_and_the_messages_and_nothing_of_the_owner(scripted, endpoint):
    scripted.script(COMPLETIONS, completes("All ", "good."))
    outcome, text = await turn(endpoint, system_prompt="Be brief.", parameters={"temperature": 0})
    assert (outcome.ending, text) == (Ending.DONE, "All good.")
    (request,) = scripted.received
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": CALL.message}]
    assert request.body == {"model": "small", "messages": messages, "stream": True, "temperature": 0}
    assert request.headers["Authorization"] == f"Bearer {KEY}"
    assert "X-User-Context" not in request.headers


@pytest.mark.parametrize(
    ("reply", "ending", "kept"),
    [
        (streams(SO_FAR, data({"choices": []}), b"data: [DONE]\n\n"), Ending.DONE, "So far"),
        (responds(200, {"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}), Ending.DONE, "Hi"),
        (streams(SO_FAR), Ending.UNKNOWN, "So far"),
        (streams(SO_FAR, delta("length")), Ending.FAILED, "So far"),
        (streams(SO_FAR, delta("content_filter")), Ending.FAILED, "So far"),
        (streams(delta(refusal="No."), delta("stop")), Ending.FAILED, "No."),
        (streams(SO_FAR, data({"error": {"message": f"Broke with {KEY}"}})), Ending.FAILED, "So far"),
        (responds(200, b"<html>", "text/html"), Ending.UNKNOWN, ""),
        (refuses(401, {"error": {"message": f"Wrong key: {KEY[:5]}***"}}), Ending.FAILED, ""),
        (refuses(429), Ending.NOT_STARTED, ""),
        (refuses(503), Ending.UNAVAILABLE, ""),
        (refuses(504), Ending.UNKNOWN, ""),
    ],
)
async def test_the_ending_says_how_far_the_call_got(scripted, endpoint, reply, ending, kept):
    scripted.script(COMPLETIONS, reply)
    outcome, text = await turn(endpoint)
    assert (outcome.ending, text) == (ending, kept)
    assert KEY[:5] not in outcome.reason


async def test_a_refusal_of_the_request_is_quoted(scripted, endpoint):
    scripted.script(COMPLETIONS, refuses(400, {"error": {"message": "The context is too long."}}))
    assert (await turn(endpoint))[0].reason.endswith("HTTP 400. The context is too long.")


async def test_a_key_does_not_follow_a_redirect(scripted, endpoint_at):
    async with serve(RedirectResponse(scripted.url + COMPLETIONS), lifespan="off") as url:
        outcome, _ = await turn(endpoint_at(url, key=Key(KEY)))
    assert (outcome.ending, scripted.received) == (Ending.FAILED, [])


@pytest.mark.parametrize(
    ("served", "model", "usable"),
    [(["a"], None, True), (["a", "b"], None, False), (["a:latest", "b"], "a", True), (["b"], "a", None)],
)
async def test_the_probe_looks_for_the_model(scripted, endpoint, served, model, usable):
    scripted.script("/v1/models", responds(200, {"data": [{"id": name} for name in served]}))
    assert (await ChatModel(endpoint, model).probe("a", CALL.owner)).usable is usable


async def test_without_a_name_the_only_model_is_used(scripted, endpoint):
    scripted.script("/v1/models", responds(200, {"data": [{"id": "only"}]}))
    await turn(endpoint, model=None)
    assert scripted.received[-1].body["model"] == "only"


async def test_a_hosted_endpoint_is_reached_through_the_proxy(scripted, endpoint_at, monkeypatch):
    scripted.script(COMPLETIONS, completes("Hi"))
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", scripted.url)
    assert (await turn(endpoint_at("http://model.invalid/v1", through_proxy=True)))[1] == "Hi"
    assert scripted.received[0].headers["Host"] == "model.invalid"

    async with nobody_listening() as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("https_proxy", proxy)
        assert (await turn(endpoint_at("https://model.invalid", through_proxy=True)))[0].ending is Ending.UNAVAILABLE
        assert (await turn(endpoint_at(f"{scripted.url}/v1", through_proxy=True)))[1] == "Hi"


async def test_a_proxy_that_refuses_the_tunnel_proves_that_nothing_was_sent(scripted, endpoint_at, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("https_proxy", scripted.url)
    assert (await turn(endpoint_at("https://model.invalid", through_proxy=True)))[0].ending is Ending.UNAVAILABLE
