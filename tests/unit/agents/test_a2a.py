import asyncio
from dataclasses import replace

import pytest

from app.agents.a2a.client import A2aAgent
from app.agents.endpoint import Key
from app.agents.interface import AgentCall, Ending, Owner
from app.agents.questions import Reply
from app.agents.transcript import MAX_TEXT_BYTES, Transcript
from tests.support.a2a import running_a2a_agent
from tests.support.agent import refuses, responds, streams
from tests.support.scripted import Scripted, data
from tests.support.serving import serve
from tests.support.waiting import eventually

CALL = AgentCall("a", Owner("owner@example.com", "owner-subject"), "conversation-1", "task-1", "review")
CARD = "/.well-known/agent-card.json"


async def turn(client, **changes):
    transcript = Transcript()
    return await client.run(replace(CALL, **changes), transcript), transcript


@pytest.fixture(scope="module", params=[("1.0", True), ("1.0", False), ("0.3", True), ("0.3", False)], ids=str)
async def sdk(request):
    async with running_a2a_agent(version=request.param[0], streaming=request.param[1]) as agent:
        yield agent


class TestAgainstTheSdk:
    @pytest.fixture
    def client(self, sdk, endpoint_at):
        return A2aAgent(endpoint_at(sdk.url))

    @pytest.mark.parametrize(("message", "answer"), [("review", 'All good.\n\n{"ok": true}'), ("chat", "Hello.")])
    async def test_the_answer_is_the_artifacts_as_they_end_up_or_the_message(self, client, message, answer):
        assert (await client.probe("a", CALL.owner)).usable
        outcome, transcript = await turn(client, message=message)
        assert (outcome.ending, transcript.text) == (Ending.DONE, answer)

    @pytest.mark.parametrize("message", ["failed", "reject", "requires_auth", "cancel"])
    async def test_a_task_that_ends_badly_fails_and_keeps_its_text(self, client, message):
        outcome, transcript = await turn(client, message=message)
        assert outcome.ending is Ending.FAILED
        assert outcome.reason.endswith("No luck.")
        assert transcript.text.endswith("So far")

    @pytest.mark.parametrize(("approved", "heard"), [(True, "Heard: main"), (False, "declined")])
    async def test_an_answer_continues_the_task_that_asked(self, sdk, client, approved, heard):
        asked, first = await turn(client, message="ask")
        assert (asked.ending, asked.question.prompt) == (Ending.ASKED, "Which branch?")
        reply = Reply("form_input", approved, {"answer": "main"})
        outcome, second = await turn(client, reply=reply, bookmark=first.bookmark)
        assert outcome.ending is Ending.DONE
        assert heard in second.text
        assert sdk.turns[-1].task_id == sdk.turns[-2].task_id

    async def test_what_the_agent_made_before_it_asked_is_still_its_answer(self, client):
        _, first = await turn(client, message="propose")
        _, second = await turn(client, reply=Reply("form_input", True, {"answer": "main"}), bookmark=first.bookmark)
        assert second.text == "A plan."

    async def test_cancelling_reaches_the_task(self, sdk, client):
        transcript = Transcript()
        running = asyncio.create_task(client.run(replace(CALL, message="hang"), transcript))
        await eventually(lambda: transcript.bookmark, "the task's id")
        running.cancel()
        await client.cancel(replace(CALL, bookmark=transcript.bookmark))
        assert sdk.cancelled == [sdk.turns[-1].task_id]


def card(url):
    """As agents that know only 0.3 write it."""
    return responds(200, {"url": url, "protocolVersion": "0.3.0", "capabilities": {"streaming": True}})


def task(state, **fields):
    return {"result": {"kind": "task", "id": "t1", "contextId": "c1", "status": {"state": state}} | fields}


def artifact(text, name="a1"):
    return {"artifactId": name, "parts": [{"kind": "text", "text": text}]}


class TestAtTheWire:
    @pytest.fixture
    def client(self, scripted, endpoint_at, monkeypatch):
        monkeypatch.setattr("app.agents.a2a.client.LONGEST_POLL_SECONDS", 0.01)
        scripted.script(CARD, card(f"{scripted.url}/rpc"))
        return A2aAgent(endpoint_at(scripted.url, key=Key("the-key", "X-API-Key")))

    async def test_after_a_broken_stream_the_agent_is_asked_how_it_went(self, scripted, client):
        done = responds(200, task("completed", artifacts=[artifact("Fine.")]))
        scripted.script("/rpc", streams(data(task("working"))), refuses(503), done)
        outcome, transcript = await turn(client)
        assert (outcome.ending, transcript.text) == (Ending.DONE, "Fine.")
        assert [each.body["method"] for each in scripted.received[1:]] == ["message/stream", "tasks/get", "tasks/get"]
        assert {each.headers["X-API-Key"] for each in scripted.received} == {"the-key"}

    @pytest.mark.parametrize("poll", [refuses(503), responds(200, {"error": {"code": -32001, "message": "Not found"}})])
    async def test_a_task_that_cannot_be_found_again_is_unknown_and_cancelled(self, scripted, client, poll):
        scripted.script("/rpc", streams(data(task("working"))), poll)
        assert (await turn(client))[0].ending is Ending.UNKNOWN
        assert scripted.received[-1].body["method"] == "tasks/cancel"

    async def test_a_task_that_never_changes_is_given_up(self, scripted, client):
        scripted.script("/rpc", responds(200, task("working")))
        outcome, _ = await turn(A2aAgent(replace(client.endpoint, timeout_seconds=1)))
        assert outcome.ending is Ending.UNKNOWN
        assert "silence_seconds" in outcome.reason

    @pytest.mark.parametrize(
        ("path", "reply", "ending"),
        [
            (CARD, refuses(502), Ending.UNAVAILABLE),
            (CARD, refuses(404), Ending.FAILED),
            (CARD, responds(200, {"supportedInterfaces": [{"protocolBinding": "GRPC", "url": "a:1"}]}), Ending.FAILED),
            ("/rpc", refuses(502), Ending.UNKNOWN),
            ("/rpc", refuses(503), Ending.UNAVAILABLE),
            ("/rpc", streams(), Ending.UNKNOWN),
            ("/rpc", responds(200, {"result": {"task": {"id": 1, "status": []}}}), Ending.UNKNOWN),
            ("/rpc", responds(200, {"error": {"code": -32602, "message": "Bad the-key"}}), Ending.FAILED),
        ],
    )
    async def test_the_ending_says_how_far_the_call_got(self, scripted, client, path, reply, ending):
        scripted.script(path, reply)
        outcome, _ = await turn(client)
        assert outcome.ending is ending
        assert "the-key" not in outcome.reason

    async def test_a_card_cannot_send_the_call_to_another_origin(self, scripted, client):
        other = Scripted()
        async with serve(other.app) as elsewhere:
            scripted.script(CARD, card(elsewhere))
            outcome, _ = await turn(client)
            assert (await client.probe("a", CALL.owner)).usable is False
        assert (outcome.ending, other.received) == (Ending.FAILED, [])
        assert "another origin" in outcome.reason

    async def test_artifacts_together_stay_within_the_size_of_a_response(self, scripted, client):
        updates = [data({"result": {"taskId": "t1", "artifact": artifact("x" * 10_000, str(n))}}) for n in range(150)]
        scripted.script("/rpc", streams(*updates, data(task("completed"))))
        outcome, transcript = await turn(client)
        assert (outcome.ending, transcript.truncated) == (Ending.DONE, True)
        assert len(transcript.text) < MAX_TEXT_BYTES + 100
