import asyncio
from dataclasses import replace

import pytest

from app.agents.a2a.client import MAX_REPLY_BYTES, A2aAgent
from app.agents.a2a.wire import RemoteTask
from app.agents.endpoint import Key
from app.agents.interface import NO_ANSWER, AgentCall, Ending, Owner
from app.agents.questions import Answer
from app.agents.text import CUT_MARK
from app.agents.transcript import MAX_TEXT_BYTES, Transcript
from tests.support.a2a import running_a2a_agent
from tests.support.agent import refuses, responds, streams
from tests.support.scripted import Scripted, data
from tests.support.serving import serve
from tests.support.waiting import eventually

CALL = AgentCall("a", Owner("owner@example.com", "owner-subject"), "conversation-1", "task-1", "review")
CARD = "/.well-known/agent-card.json"
ENVOY_LOST_IT = b"upstream connect error or disconnect/reset before headers. reset reason: connection termination"
RATE_LIMITED = data({"error": {"code": 429, "message": "Slow down"}})


async def run(client, **changes):
    transcript = Transcript()
    return await client.run(replace(CALL, **changes), transcript), transcript


@pytest.fixture(scope="module", params=[("1.0", True), ("1.0", False), ("0.3", True), ("0.3", False)], ids=str)
async def sdk(request):
    async with running_a2a_agent(version=request.param[0], streaming=request.param[1]) as agent:
        yield agent


class TestAgainstTheSdk:
    @pytest.fixture
    def client(self, sdk, endpoint_at):
        return A2aAgent(endpoint_at(sdk.url, max_event_bytes=MAX_REPLY_BYTES))

    @pytest.mark.parametrize(
        ("message", "answer"),
        [
            ("review", 'All good.\n\n{"ok": true}'),
            ("chat", "Hello."),
            ("report", "Do not deploy."),
            ("think", "Safe."),
            ("attach", "See the file.\n[File: core]"),
        ],
    )
    async def test_the_answer_is_the_artifacts_or_the_last_message_without_thoughts(self, client, message, answer):
        assert (await client.probe("a", CALL.owner)).usable
        outcome, transcript = await run(client, message=message)
        assert (outcome.ending, transcript.text) == (Ending.DONE, answer)

    @pytest.mark.parametrize("message", ["failed", "reject", "requires_auth", "cancel"])
    async def test_a_task_that_ends_badly_fails_and_keeps_its_text(self, client, message):
        outcome, transcript = await run(client, message=message)
        assert outcome.ending is Ending.FAILED
        assert outcome.reason.endswith("No luck.")
        assert transcript.text.endswith("So far")

    @pytest.mark.parametrize(("approved", "heard"), [(True, "Heard: main"), (False, "declined")])
    async def test_an_answer_continues_the_task_that_asked(self, sdk, client, approved, heard):
        asked, first = await run(client, message="ask")
        assert (asked.ending, asked.question.prompt) == (Ending.ASKED, "Which branch?")
        reply = Answer("form_input", approved, {"answer": "main"})
        outcome, second = await run(client, answer=reply, remote_task_id=first.remote_task_id)
        assert outcome.ending is Ending.DONE
        assert heard in second.text
        assert sdk.turns[-1].task_id == sdk.turns[-2].task_id

    async def test_what_the_agent_made_before_it_asked_is_still_part_of_its_answer(self, client):
        _, first = await run(client, message="propose")
        _, second = await run(
            client, answer=Answer("form_input", True, {"answer": "main"}), remote_task_id=first.remote_task_id
        )
        assert second.text == "A plan.\n\nHeard: main"

    async def test_a_final_message_beside_artifacts_is_kept_as_an_event(self, client):
        _, transcript = await run(client)
        assert "Finished." in transcript.events[-1]["artifact"]["parts"][0]["text"]

    async def test_cancelling_reaches_the_task(self, sdk, client):
        transcript = Transcript()
        running = asyncio.create_task(client.run(replace(CALL, message="hang"), transcript))
        await eventually(lambda: transcript.remote_task_id, "the task's id")
        running.cancel()
        await client.cancel(replace(CALL, remote_task_id=transcript.remote_task_id))
        assert sdk.turns[-1].task_id in sdk.cancelled

    async def test_a_task_that_waits_for_an_answer_can_be_cancelled(self, client):
        _, transcript = await run(client, message="ask")
        call = replace(CALL, remote_task_id=transcript.remote_task_id)
        await client.cancel(call)
        assert "cancelled at the agent" in (await client.rejoin(call, Transcript())).reason

    async def test_the_agent_gets_the_runs_id_and_the_messages(self, sdk, client):
        await run(client, run_id="run-1", message_id="message-1")
        message = sdk.turns[-1].message
        assert (message.message_id, message.metadata["run_id"]) == ("message-1", "run-1")

    @pytest.mark.parametrize("finished", [True, False])
    async def test_a_task_that_outlived_its_worker_is_followed_to_its_end(self, sdk, client, finished):
        sdk.go_on.clear()
        lost, fresh = Transcript(), Transcript()
        running = asyncio.create_task(client.run(replace(CALL, message="wait"), lost))
        await eventually(lambda: lost.remote_task_id, "the task's id")
        running.cancel()
        turns, call = len(sdk.turns), replace(CALL, remote_task_id=lost.remote_task_id)
        rejoining = asyncio.create_task(client.rejoin(call, fresh))
        if not finished:
            await eventually(lambda: fresh.text, "progress")
        sdk.go_on.set()
        assert ((await rejoining).ending, fresh.text) == (Ending.DONE, "Waited.")
        assert RemoteTask.parse(fresh.remote_task_id).task_id == sdk.turns[-1].task_id
        assert len(sdk.turns) == turns
        assert sdk.turns[-1].task_id not in sdk.cancelled

    async def test_without_a_tasks_id_there_is_nothing_to_rejoin(self, client):
        assert await client.rejoin(CALL, Transcript()) is None


def card(url):
    """As agents that know only 0.3 write it."""
    return responds(200, {"url": url, "protocolVersion": "0.3.0", "capabilities": {"streaming": True}})


def task(state, **fields):
    return {"result": {"kind": "task", "id": "t1", "contextId": "c1", "status": {"state": state}} | fields}


def artifact(text, name="a1"):
    return {"artifactId": name, "parts": [{"kind": "text", "text": text}]}


def said(text, role="agent"):
    return {"messageId": text, "role": role, "parts": [{"kind": "text", "text": text}]}


def streamed(text):
    return data({"result": {"taskId": "t1", "artifact": artifact(text)}})


def ends(state, text=None, **fields):
    return task(state, status={"state": state, "message": text and said(text)}, **fields)


class TestAtTheWire:
    @pytest.fixture
    def client(self, scripted, endpoint_at, monkeypatch):
        monkeypatch.setattr("app.agents.a2a.client.LONGEST_POLL_SECONDS", 0.01)
        scripted.script(CARD, card(f"{scripted.url}/rpc"))
        return A2aAgent(endpoint_at(scripted.url, key=Key("the-key", "X-API-Key")))

    async def test_after_a_broken_stream_the_agent_is_asked_how_it_went(self, scripted, client):
        done = responds(200, task("completed", artifacts=[artifact("Fine.")]))
        scripted.script("/rpc", streams(data(task("working"))), refuses(503), done)
        outcome, transcript = await run(client)
        assert (outcome.ending, transcript.text) == (Ending.DONE, "Fine.")
        assert [each.body["method"] for each in scripted.received[1:]] == ["message/stream", "tasks/get", "tasks/get"]
        assert {each.headers["X-API-Key"] for each in scripted.received} == {"the-key"}

    @pytest.mark.parametrize("poll", [refuses(404), responds(200, {"error": {"code": -32001, "message": "Not found"}})])
    async def test_a_task_that_cannot_be_found_again_is_unknown_and_cancelled(self, scripted, client, poll):
        scripted.script("/rpc", streams(data(task("working"))), poll)
        assert (await run(client))[0].ending is Ending.UNKNOWN
        assert scripted.received[-1].body["method"] == "tasks/cancel"

    async def test_a_task_is_not_given_up_because_the_agent_is_busy(self, scripted, client):
        done = responds(200, task("completed", artifacts=[artifact("Fine.")]))
        scripted.script("/rpc", streams(data(task("working"))), *[refuses(429)] * 10, done)
        assert (await run(client))[1].text == "Fine."

    @pytest.mark.parametrize(
        "gap",
        [
            b'data: {"result": {"taskId"\n\n',
            data({"result": {"taskId": "t1", "artifact": {"parts": "not "}}}),
            data({"result": {"artifact": artifact("x" * 5 * 2**20), "taskId": "t1"}}),
        ],
        ids=["malformed", "misshapen", "too large"],
    )
    async def test_a_stream_with_a_gap_is_not_taken_for_the_answer(self, scripted, client, gap):
        stream = streams(data(task("working")), gap, data(task("completed")))
        scripted.script("/rpc", stream, responds(200, task("completed", artifacts=[artifact("Do not deploy.")])))
        assert (await run(client))[1].text == "Do not deploy."

        scripted.script("/rpc", stream, responds(200, task("completed", artifacts=[artifact("x" * 5 * 2**20)])))
        outcome, _ = await run(client)
        assert outcome.ending is Ending.UNKNOWN
        assert "too large" in outcome.reason

    @pytest.mark.parametrize("last", [None, "Done."])
    @pytest.mark.parametrize("frames", [[streamed("Do ")], [b'data: {"bro\n\n']], ids=["broken off", "unreadable"])
    async def test_an_answer_that_polling_does_not_bring_back_is_no_success(self, scripted, client, frames, last):
        scripted.script("/rpc", streams(data(task("working")), *frames), responds(200, ends("completed", last)))
        outcome, _ = await run(client)
        assert outcome.ending is Ending.FAILED
        assert "was lost" in outcome.reason

    async def test_the_next_worker_knows_that_there_were_artifacts(self, scripted, client):
        scripted.script(
            "/rpc", streams(data(task("working")), streamed("Do ")), responds(200, ends("completed", "Done."))
        )
        (_, lost), recovered = await run(client), Transcript()
        for piece in lost.take_pieces():
            recovered.replay(piece)
        outcome = await client.rejoin(replace(CALL, remote_task_id=recovered.remote_task_id), Transcript())
        assert "was lost" in outcome.reason

    @pytest.mark.parametrize(
        ("approved", "frames", "answer"),
        [
            (False, [data(ends("completed", "Aborted."))], "Deploying.\n\nAborted."),
            (False, [streamed("Aborted."), data(ends("completed"))], "Aborted."),
            (False, [data(ends("completed"))], ""),
            (True, [data(ends("completed"))], "Deploying."),
        ],
    )
    async def test_an_artifact_from_before_a_question_does_not_hide_what_followed(
        self, scripted, client, approved, frames, answer
    ):
        asking = ends("input-required", "Sure?", artifacts=[artifact("Deploying.")])
        scripted.script("/rpc", streams(data(asking)), responds(200, asking), streams(*frames))
        _, first = await run(client)
        given = Answer("form_input", approved, {"answer": "Yes"})
        outcome, second = await run(client, answer=given, remote_task_id=first.remote_task_id)
        assert (outcome.ending, second.text) == (Ending.DONE if answer else Ending.FAILED, answer)

    async def test_neither_old_progress_nor_the_prompt_passes_for_the_answer(self, scripted, client):
        working = task("working", status={"state": "working", "message": said("Looking.")})
        history = [said("Which branch?"), said("main", role="user")]
        scripted.script("/rpc", streams(data(working)), responds(200, task("completed", history=history)))
        assert (await run(client))[0] == NO_ANSWER

    @pytest.mark.parametrize(
        "reply",
        [
            task("completed"),
            task("completed", artifacts=[artifact(" ")]),
            task("completed", artifacts=[{"parts": [{"text": "Hm.", "metadata": {"adk_thought": True}}]}]),
            {"result": {"kind": "message", "parts": []}},
        ],
        ids=["nothing", "blank", "only a thought", "an empty message"],
    )
    async def test_an_empty_answer_is_no_success(self, scripted, client, reply):
        scripted.script("/rpc", responds(200, reply))
        outcome, transcript = await run(client)
        assert (outcome, transcript.text) == (NO_ANSWER, "")

    async def test_rejoining_waits_for_a_card_that_is_unavailable(self, scripted, client):
        scripted.script(CARD, *[refuses(503), refuses(502)] * 5, card(f"{scripted.url}/rpc"))
        scripted.script("/rpc", responds(200, task("completed", artifacts=[artifact("Fine.")])))
        transcript = Transcript()
        outcome = await client.rejoin(replace(CALL, remote_task_id='{"task_id": "t1"}'), transcript)
        assert (outcome.ending, transcript.text) == (Ending.DONE, "Fine.")
        assert [each.body["method"] for each in scripted.received if each.body] == ["tasks/get"]

    @pytest.mark.parametrize(("status", "silence", "why"), [(404, 30, "HTTP 404"), (503, 0.5, "silence_seconds")])
    async def test_rejoining_gives_up_on_a_card_that_stays_away(self, scripted, client, status, silence, why):
        scripted.script(CARD, refuses(status))
        client = A2aAgent(replace(client.endpoint, timeout_seconds=silence))
        outcome = await client.rejoin(replace(CALL, remote_task_id='{"task_id": "t1"}'), Transcript())
        assert outcome.ending is Ending.UNKNOWN
        assert why in outcome.reason

    async def test_an_answer_waits_until_what_the_task_has_made_can_be_read(self, scripted, client):
        scripted.script("/rpc", refuses(503))
        outcome, _ = await run(
            client, answer=Answer("form_input", True, {"answer": "a"}), remote_task_id='{"task_id": "t1"}'
        )
        assert (outcome.ending, scripted.received[-1].body["method"]) == (Ending.UNAVAILABLE, "tasks/get")

    @pytest.mark.parametrize("path", [CARD, "/rpc"])
    @pytest.mark.parametrize("status", [429, 529])
    async def test_a_busy_agent_is_left_alone_for_as_long_as_it_asks(self, scripted, client, path, status):
        scripted.script(path, refuses(status, retry_after=60))
        outcome, _ = await run(client)
        assert (outcome.ending, outcome.retry_after) == (Ending.UNAVAILABLE, 60)

    async def test_an_answer_that_lacks_artifacts_says_so(self, scripted, client):
        scripted.script(
            "/rpc", responds(200, task("completed", artifacts=[artifact("x", str(n)) for n in range(1001)]))
        )
        assert (await run(client))[1].text.endswith(CUT_MARK)

    @pytest.mark.parametrize("poll", [responds(200, task("working")), refuses(503)])
    async def test_a_task_that_never_changes_is_given_up(self, scripted, client, poll):
        scripted.script("/rpc", responds(200, task("working")), poll)
        outcome, _ = await run(A2aAgent(replace(client.endpoint, timeout_seconds=1)))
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
            ("/rpc", responds(503, ENVOY_LOST_IT), Ending.UNKNOWN),
            (CARD, responds(503, ENVOY_LOST_IT), Ending.UNAVAILABLE),
            ("/rpc", refuses(429, {"error": {"code": "insufficient_quota"}}), Ending.FAILED),
            ("/rpc", streams(RATE_LIMITED), Ending.UNAVAILABLE),
            ("/rpc", streams(data(task("working")), RATE_LIMITED), Ending.FAILED),
            ("/rpc", streams(), Ending.UNKNOWN),
            ("/rpc", responds(200, {"result": {"task": {"id": 1, "status": []}}}), Ending.UNKNOWN),
            ("/rpc", responds(200, {"error": {"code": -32602, "message": "Bad the-key"}}), Ending.FAILED),
        ],
    )
    async def test_the_ending_says_how_far_the_call_got(self, scripted, client, path, reply, ending):
        scripted.script(path, reply)
        outcome, _ = await run(client)
        assert outcome.ending is ending
        assert "the-key" not in outcome.reason

    async def test_a_card_cannot_send_the_call_to_another_origin(self, scripted, client):
        other = Scripted()
        async with serve(other.app) as elsewhere:
            scripted.script(CARD, card(elsewhere))
            outcome, _ = await run(client)
            assert (await client.probe("a", CALL.owner)).usable is False
        assert (outcome.ending, other.received) == (Ending.FAILED, [])
        assert "another origin" in outcome.reason

    async def test_artifacts_together_stay_within_the_size_of_a_response(self, scripted, client):
        updates = [data({"result": {"taskId": "t1", "artifact": artifact("x" * 10_000, str(n))}}) for n in range(150)]
        scripted.script("/rpc", streams(*updates, data(task("completed"))))
        outcome, transcript = await run(client)
        assert (outcome.ending, transcript.text.endswith(CUT_MARK)) == (Ending.DONE, True)
        assert len(transcript.text) < MAX_TEXT_BYTES + 100
