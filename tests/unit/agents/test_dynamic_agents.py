import asyncio
import base64
import json
import re
import socket
from contextlib import asynccontextmanager
from dataclasses import replace

import httpx
import pytest

from app.agents.dynamic.client import DynamicAgents
from app.agents.http import KEEP_ALIVE_SECONDS
from app.agents.interface import NO_ANSWER, AgentCall, Ending, Outcome, Owner
from app.agents.questions import Answer
from app.agents.stored_events import Piece, piece_of
from app.agents.text import CUT_MARK
from app.agents.tokens import OwnerTokens
from app.agents.transcript import MAX_TEXT_BYTES, Transcript
from app.kit.errors import CannotStart
from tests.support.agent import (
    DONE,
    at_capacity,
    breaks,
    content,
    endless,
    fails,
    frame,
    held,
    refuses,
    responds,
    revoked,
    says,
    streams,
    tool_end,
    tool_start,
)
from tests.support.serving import nobody_listening, serve
from tests.support.waiting import eventually

OWNER = Owner("owner@example.com", "owner-subject")
CALL = AgentCall("reviewer", OWNER, "conversation-1", "task-1", "Review this: é 😀")
RESUME = replace(CALL, answer=Answer("tool_approval", True, {}))
PRIVATE = "not-for-the-owner"
RESET = "upstream connect error or disconnect/reset before headers"
STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.fixture
def agent_with(http, url, settings_with):
    usual_tokens = OwnerTokens(http, settings_with(), "a", None)

    def agent_with(url=f"{url}/", tokens=usual_tokens, timeout_seconds=30):
        settings = settings_with(
            DYNAMIC_AGENTS_URL=url or "",
            DYNAMIC_AGENTS_TIMEOUT_SECONDS=str(timeout_seconds),
            DYNAMIC_AGENTS_PREFLIGHT_TIMEOUT_SECONDS=str(timeout_seconds),
        )
        return DynamicAgents(http, settings, tokens)

    return agent_with


@pytest.fixture
def transcript():
    return Transcript()


@pytest.fixture
def run(agent_with, stand_in, transcript):
    async def run(*replies, call=CALL, into=transcript, **changes):
        if replies:
            stand_in.script(call.agent_id, *replies)
        return await agent_with(**changes).run(call, into)

    return run


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


@asynccontextmanager
async def hangs_up_after(sent, then=b"", when=lambda: True):
    """A server that takes a whole request, sends any bytes at all and closes, which an ASGI app cannot do."""

    async def handle(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        if head.startswith(b"POST"):  # and not the probe that comes first
            await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
            writer.write(sent)
            await eventually(when)
            writer.write(then)
        writer.close()

    async with await asyncio.start_server(handle, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


class TestRequest:
    async def test_a_run_acts_as_the_owner_and_says_that_it_is_autonomous(self, run, stand_in, transcript):
        assert await run() == Outcome(Ending.DONE)
        assert transcript.text == "All good."
        [call] = stand_in.calls
        assert call.subject == OWNER.subject
        assert call.body == {
            "message": CALL.message,
            "conversation_id": "conversation-1",
            "agent_id": "reviewer",
            "trace_id": "task-1",
            "protocol": "custom",
            "autonomous": True,
        }
        assert (call.headers["Accept"], call.headers["Content-Type"]) == ("text/event-stream", "application/json")
        assert json.loads(base64.b64decode(call.headers["X-User-Context"], validate=True)) == {
            "email": OWNER.email,
            "name": "Autonomous Agent",
            "is_admin": False,
            "is_authorized": True,
            "sub": OWNER.subject,
        }

    async def test_without_a_token_service_no_bearer_is_sent(self, run, stand_in):
        await run(tokens=None, call=replace(CALL, owner=Owner(OWNER.email, None)))
        [call] = stand_in.calls
        assert "Authorization" not in call.headers
        assert "sub" not in json.loads(base64.b64decode(call.headers["X-User-Context"]))

    async def test_no_token_means_no_call(self, run, stand_in):
        stand_in.script_exchanges(refuses(403))
        assert (await run()).ending is Ending.FAILED
        assert stand_in.calls == []

    async def test_credentials_in_the_url_do_not_replace_the_owner(self, run, stand_in, url):
        await run(url=url.replace("//", "//user:password@"))
        assert stand_in.calls[0].subject == OWNER.subject

    async def test_a_missing_or_wrong_url_is_named(self, run):
        outcome = await run(url=None)
        assert outcome.ending is Ending.FAILED
        assert "DYNAMIC_AGENTS_URL" in outcome.reason
        with pytest.raises(CannotStart, match="DYNAMIC_AGENTS_URL"):
            await run(url="no-scheme")

    async def test_a_401_gets_one_more_try_with_a_fresh_token(self, run, stand_in):
        assert (await run(refuses(401), says("Hello"))).ending is Ending.DONE
        assert len({call.headers["Authorization"] for call in stand_in.calls}) == 2

    async def test_the_caller_has_the_last_word_before_each_request(self, run, stand_in):
        seen = []

        async def before_send():
            seen.append((len(stand_in.exchanges), len(stand_in.calls)))

        await run(refuses(401), says("Hello"), call=replace(CALL, before_send=before_send))
        assert seen == [(1, 0), (2, 1)]

    async def test_a_second_401_fails_the_run_and_drops_that_token_too(self, run, stand_in):
        assert (await run(refuses(401))).ending is Ending.FAILED
        await run(says("Hello"))
        assert len(stand_in.calls) == len(stand_in.exchanges) == 3


class TestEnding:
    @pytest.mark.parametrize(
        ("status", "ending"),
        [
            *[(status, Ending.FAILED) for status in (302, 400, 403, 404, 422, 500)],
            (408, Ending.NOT_STARTED),
            *[(status, Ending.UNKNOWN) for status in (200, 502, 504, 524)],
            *[(status, Ending.UNAVAILABLE) for status in (429, 503, 529)],
        ],
    )
    async def test_a_status_is_classified_without_a_repeat_or_a_quote(self, run, stand_in, status, ending):
        outcome = await run(refuses(status, {"detail": PRIVATE}))
        assert outcome.ending is ending
        assert str(status) in outcome.reason
        assert PRIVATE not in outcome.reason
        assert len(stand_in.calls) == 1

    @pytest.mark.parametrize(
        ("text", "ending"),
        [
            (RESET, Ending.UNKNOWN),
            *[(f"{RESET}. reset reason: {why}", Ending.UNKNOWN) for why in ("connection termination", "remote reset")],
            *[
                (f"{RESET}. reset reason: {why}", Ending.UNAVAILABLE)
                for why in ("remote connection failure, delayed connect error: 111", "connection timeout", "overflow")
            ],
            ("no healthy upstream", Ending.UNAVAILABLE),
        ],
    )
    async def test_a_proxys_503_is_repeated_only_if_it_had_not_passed_the_request_on(self, run, text, ending):
        assert (await run(responds(503, text.encode(), "text/plain"))).ending is ending

    @pytest.mark.parametrize("code", ["agent#use", "organization#automate", "agent#schedule"])
    async def test_revocation_is_recognised(self, run, code):
        assert (await run(revoked(code))).ending is Ending.REVOKED

    @pytest.mark.parametrize(
        "reply",
        [
            revoked("CAS_REJECTED"),
            revoked(["agent#use"]),
            refuses(400, {"detail": {"code": "agent#use"}}),
            refuses(403, {"code": "agent#use"}),
            refuses(403, {"detail": "agent#use"}),
            responds(403, b"[" * 100_000),
            endless(b"agent#use " * 6000, status=403),
        ],
    )
    async def test_nothing_else_is_revocation(self, run, reply):
        assert (await run(reply)).ending is Ending.FAILED

    async def test_an_unreachable_agent_is_unavailable_and_named_without_credentials(self, run):
        async with nobody_listening() as url:
            outcome = await run(url=url.replace("//", f"//user:{PRIVATE}@"))
        assert outcome.ending is Ending.UNAVAILABLE
        assert url in outcome.reason
        assert PRIVATE not in outcome.reason

    async def test_capacity_proves_that_the_agent_did_not_start_only_as_a_lone_event(self, run):
        assert (await run(at_capacity())).ending is Ending.UNAVAILABLE
        late = streams(tool_start("deploy", "c1"), frame("error", error="The cluster is at capacity"))
        assert (await run(late)).ending is Ending.FAILED

    @pytest.mark.parametrize(
        ("reply", "call", "ending"),
        [
            (fails("Error code: 429 - Rate limit reached"), CALL, Ending.UNAVAILABLE),
            (streams(frame("warning", message="x"), frame("error", error="Overloaded")), CALL, Ending.UNAVAILABLE),
            (fails("Error code: 429 - insufficient_quota"), CALL, Ending.FAILED),
            (streams(tool_start("deploy", "c1"), frame("error", error="Error code: 429")), CALL, Ending.FAILED),
            (fails("Error code: 429 - Request too large for gpt-4o"), CALL, Ending.FAILED),
            (fails("Error code: 429"), RESUME, Ending.FAILED),
        ],
    )
    async def test_a_rate_limit_in_the_stream_is_waited_out_only_if_nothing_was_done(self, run, reply, call, ending):
        assert (await run(reply, call=call)).ending is ending

    async def test_a_call_that_ran_out_of_model_calls_is_no_success(self, run):
        outcome = await run(says("Model call limits exceeded: run limit (200/200)"))
        assert outcome.ending is Ending.FAILED
        assert "limit on model calls" in outcome.reason

    @pytest.mark.parametrize(
        ("reply", "ending", "says_why"),
        [
            (fails("No such model", after="So far"), Ending.FAILED, "No such model"),
            (streams(content("So far"), b"event: error\ndata: ?\n\n"), Ending.FAILED, "no reason"),
            (streams(content("So far"), frame("input_required", type="form_input")), Ending.FAILED, "not be read"),
            (streams(content("So far"), frame("input_required", tool_name="deploy")), Ending.FAILED, "not be read"),
            (streams(content("So far")), Ending.UNKNOWN, "closed"),
            (breaks(after="So far"), Ending.UNKNOWN, "broke"),
        ],
    )
    async def test_an_unfinished_call_says_why_and_keeps_its_text(self, run, transcript, reply, ending, says_why):
        outcome = await run(reply)
        assert (outcome.ending, transcript.text) == (ending, "So far")
        assert says_why in outcome.reason

    async def test_a_quoted_error_is_short_storable_and_free_of_the_token(self, run, stand_in):
        stand_in.script_exchanges(responds(200, {"access_token": PRIVATE}))
        outcome = await run(fails(f"Bad bearer {PRIVATE} \ud83d" + "x" * 100_000))
        assert PRIVATE not in outcome.reason
        assert len(outcome.reason.encode()) < 1200

    @pytest.mark.parametrize("first", [None, "So far"], ids=["before the status", "in the stream"])
    async def test_silence_is_unknown(self, run, first):
        outcome = await run(held(asyncio.Event(), first=first), timeout_seconds=0.5)
        assert outcome.ending is Ending.UNKNOWN
        assert "DYNAMIC_AGENTS_TIMEOUT_SECONDS" in outcome.reason

    @pytest.mark.parametrize(
        ("sent", "ending", "text"),
        [
            pytest.param(b"", Ending.UNKNOWN, "", id="no reply"),
            pytest.param(b"nonsense\r\n\r\n", Ending.UNKNOWN, "", id="not HTTP"),
            pytest.param(STREAM_HEAD + b"nonsense\r\n", Ending.UNKNOWN, "", id="bad chunk"),
            pytest.param(STREAM_HEAD + chunk(content("So far")), Ending.UNKNOWN, "So far", id="mid-stream"),
            pytest.param(STREAM_HEAD + chunk(content("Fine") + DONE), Ending.DONE, "Fine", id="after done"),
            pytest.param(b"HTTP/1.1 503 No\r\nContent-Length: 9\r\n\r\n{", Ending.UNAVAILABLE, "", id="mid-refusal"),
        ],
    )
    async def test_a_hang_up_is_judged_by_what_came_before_it(self, run, transcript, sent, ending, text):
        async with hangs_up_after(sent) as url:
            outcome = await run(url=url)
        assert (outcome.ending, transcript.text) == (ending, text)

    async def test_a_corrupt_stream_does_not_hang_the_run(self, run, transcript):
        sent = STREAM_HEAD + chunk(content("So far"))
        async with hangs_up_after(sent, then=b"nonsense\r\n", when=lambda: transcript.text) as url:
            assert (await run(url=url, tokens=None, timeout_seconds=0.5)).ending is Ending.UNKNOWN

    async def test_a_server_that_never_reads_does_not_hang_the_run(self, run):
        with socket.create_server(("127.0.0.1", 0)) as deaf:
            url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
            outcome = await run(url=url, timeout_seconds=0.5, call=replace(CALL, message="x" * 16_000_000))
        assert outcome.ending is Ending.UNKNOWN

    async def test_done_ends_the_run_even_if_the_stream_stays_open(self, run, transcript):
        async def lingers(wire):
            await wire.write(content("Fine"), DONE, content(" and more"))
            await asyncio.Event().wait()

        assert (await run(lingers)).ending is Ending.DONE
        assert transcript.text == "Fine"


class TestStream:
    async def test_a_call_with_tools_and_sub_agents_is_taken_apart(self, run, transcript):
        await run(
            streams(
                content("Asking."),
                tool_start("task", "c1", {"to": "helm"}),
                content("Checking charts.", namespace=["helm"]),
                tool_end("c1", error="ERROR: no chart"),
                content("There is no chart."),
                content("A late aside.", namespace=["helm"]),
                DONE,
            )
        )
        assert transcript.text == "There is no chart."
        artifacts = [event["artifact"] for event in transcript.events]
        assert [(artifact["description"], artifact["parts"][0]["text"]) for artifact in artifacts] == [
            ("Narration", "Asking."),
            ("Tool call started: task", '{\n  "to": "helm"\n}'),
            ("Sub-agent text", "Checking charts.A late aside."),
            ("Tool call completed: task", "ERROR: no chart"),
        ]
        assert artifacts[-1]["metadata"]["error"] is True

    @pytest.mark.parametrize(
        "data", [b"{", b"[1]", b"\xff", b"[" * 100_000, b'{"text": 1}', b'{"text": ' + b"1" * 5000 + b"}"], ids=len
    )
    async def test_an_answer_with_an_unreadable_part_is_no_success(self, run, data):
        gap = b"event: content\ndata: %s\n\n" % data
        assert (await run(streams(content("Do "), gap, content("deploy."), DONE))).ending is Ending.FAILED
        assert (await run(streams(gap, tool_start("check", "c1"), content("Fine."), DONE))).ending is Ending.DONE

    async def test_tool_calls_that_span_a_question_start_once_and_keep_their_names(self, run, transcript):
        starts = [tool_start("task", "c1"), tool_start("deploy", "c2", namespace=["helm"])]
        asks = frame("input_required", type="tool_approval", tool_name="deploy")
        assert (await run(streams(*starts, asks))).ending is Ending.ASKED
        resumed = Transcript()
        rest = [tool_end("c2", result="ok"), tool_end("c1"), tool_start("deploy", "c2"), DONE]
        await run(
            streams(starts[1], *rest), call=replace(RESUME, remote_task_id=transcript.remote_task_id), into=resumed
        )
        assert [event["artifact"]["description"] for event in resumed.events] == [
            "Tool call completed: deploy",
            "Tool call completed: task",
            "Tool call started: deploy",  # some models use an id again
        ]

    async def test_unknown_events_and_malformed_ones_that_hold_no_answer_are_passed_over(self, run, transcript):
        frames = [b"event: tool_start\ndata: {\n\n", b"event: tool_end\ndata: [1]\n\n"]
        unescaped = 'event: content\ndata: {"text": "a\u2028b"}\n\n'.encode()
        outcome = await run(streams(*frames, frame("novel", text="x"), unescaped, DONE))
        assert (outcome.ending, transcript.text, transcript.events) == (Ending.DONE, "a\u2028b", [])

    async def test_thinking_is_no_part_of_the_answer(self, run, transcript):
        await run(says("<think>Hm.</think>\n\nUse `<think>`."))
        assert transcript.text == "Use `<think>`."

    async def test_a_warning_is_kept_without_the_token(self, run, stand_in, transcript):
        stand_in.script_exchanges(responds(200, {"access_token": PRIVATE}))
        await run(streams(frame("warning", message=f"GitHub refused {PRIVATE}"), content("Fine."), DONE))
        assert [piece_of(event) for event in transcript.events] == [Piece("warning", "GitHub refused [token]")]
        assert (transcript.text, transcript.warnings) == ("Fine.", 1)

    @pytest.mark.parametrize(
        ("frames", "outcome"),
        [
            ([], NO_ANSWER),
            ([content("<think>Hm.</think>\n")], NO_ANSWER),
            ([tool_start("deploy", "c1"), content("<think>Hm")], NO_ANSWER),
            ([content(" \n"), frame("warning", message="x"), frame("novel", text="x")], NO_ANSWER),
            ([tool_start("deploy", "c1")], Outcome(Ending.DONE)),
            ([tool_end("c1")], Outcome(Ending.DONE)),
        ],
    )
    async def test_a_call_without_text_succeeds_only_if_it_used_a_tool(self, run, frames, outcome):
        assert await run(streams(*frames, DONE)) == outcome

    @pytest.mark.parametrize("character", ["x", "é", "😀"])
    async def test_a_huge_event_is_cut_and_the_run_still_ends(self, run, transcript, character):
        count = 5_000_000 // len(json.dumps(character).strip('"'))
        assert (await run(says(character * count))).ending is Ending.DONE
        assert transcript.text == character * (MAX_TEXT_BYTES // len(character.encode())) + CUT_MARK

    async def test_an_endless_line_is_given_up(self, run, stand_in):
        assert (await run(endless(b"x" * 1_000_000))).ending is Ending.UNKNOWN
        await eventually(lambda: not stand_in.calls[0].open)

    async def test_text_can_be_read_meanwhile_and_cancelling_disconnects(self, run, stand_in, transcript):
        running = asyncio.create_task(run(held(asyncio.Event())))
        await eventually(lambda: transcript.text)
        assert stand_in.calls[0].open
        running.cancel()
        await eventually(lambda: not stand_in.calls[0].open)
        assert running.cancelled()
        assert transcript.text == "Working. "


class TestConnections:
    async def test_what_came_before_a_break_reaches_a_reader_that_is_behind(self, http, url, stand_in):
        words, received = "x" * 40_000, b""
        stand_in.script(CALL.agent_id, breaks(words))
        async with http.stream("POST", f"{url}/api/v1/chat/stream/start", json={"agent_id": CALL.agent_id}) as response:
            await eventually(lambda: not stand_in.calls[0].open)
            await http.get(url)  # by the time that this is answered, the break has arrived
            with pytest.raises(httpx.ReadError):  # noqa: PT012
                async for chunk in response.aiter_bytes():
                    received += chunk
        assert received == content(words)

    async def test_hundreds_of_streams_can_be_open_at_once(self, agent_with, stand_in):
        gate = asyncio.Event()
        stand_in.script(CALL.agent_id, held(gate))
        running = asyncio.gather(*(agent_with().run(CALL, Transcript()) for _ in range(200)))
        await eventually(lambda: len(stand_in.calls) == 200)
        gate.set()
        assert set(await running) == {Outcome(Ending.DONE)}
        assert stand_in.peak([CALL.agent_id]) == 200

    async def test_a_connection_is_reused_but_not_once_the_server_might_close_it(self, run, stand_in):
        clients = []

        async def recording(scope, receive, send):
            clients.append(scope["client"])
            await stand_in.app(scope, receive, send)

        async with serve(recording, lifespan="off") as url:
            await run(url=url)
            await run(url=url)
            await asyncio.sleep(KEEP_ALIVE_SECONDS + 0.1)  # idle time is the very thing under test
            await run(url=url)
        *reused, _, last = clients  # each call follows its probe
        assert len(set(reused)) == 1
        assert last not in reused

    async def test_one_owners_cookie_is_not_sent_for_another(self, run, http):
        async with hangs_up_after(b"HTTP/1.1 403 No\r\nSet-Cookie: session=1\r\nContent-Length: 0\r\n\r\n") as url:
            await run(url=url)
        assert "Cookie" not in http.build_request("POST", f"{url}/api/v1/chat/stream/start").headers


class TestDisabledAgent:
    @pytest.mark.parametrize("call", [CALL, RESUME])
    async def test_it_is_not_called_until_it_is_enabled_again(self, agent_with, stand_in, call):
        agent = agent_with()
        stand_in.disabled.add(call.agent_id)
        assert await agent.run(call, Transcript()) == Outcome(Ending.FAILED, "The agent is disabled in Dynamic Agents.")
        assert stand_in.calls == stand_in.resumes == []
        stand_in.disabled.clear()
        assert (await agent.run(call, Transcript())).ending is Ending.DONE

    @pytest.mark.parametrize(("cached_seconds", "ending"), [(3600, Ending.DONE), (0, Ending.FAILED)])
    async def test_an_enabled_one_is_not_probed_again_for_a_while(
        self, agent_with, stand_in, monkeypatch, cached_seconds, ending
    ):
        monkeypatch.setattr("app.agents.dynamic.client.ENABLED_CACHE_SECONDS", cached_seconds)
        agent = agent_with()
        await agent.run(CALL, Transcript())
        stand_in.disabled.add(CALL.agent_id)
        assert (await agent.run(CALL, Transcript())).ending is ending

    @pytest.mark.parametrize("status", [404, 500, 503])
    async def test_a_probe_that_fails_stops_no_call(self, run, scripted, status):
        scripted.script("/api/v1/agents/reviewer/probe", refuses(status))
        scripted.script("/api/v1/chat/stream/start", says("Hello"))
        assert (await run(url=scripted.url)).ending is Ending.DONE


class TestCancelAndProbe:
    async def test_cancel_names_the_conversation(self, agent_with, stand_in):
        await agent_with().cancel(CALL)
        assert stand_in.cancels == [{"agent_id": "reviewer", "conversation_id": "conversation-1"}]

    async def test_cancel_is_best_effort(self, agent_with, stand_in):
        async with nobody_listening() as url:
            await agent_with(url=url).cancel(CALL)
        await agent_with(url=None).cancel(CALL)
        await agent_with().cancel(replace(CALL, owner=Owner(OWNER.email, None)))
        assert stand_in.cancels == []

    @pytest.mark.parametrize(
        ("agent_id", "usable"), [("reviewer", True), ("gone", False), ("off", False), ("reviewer/probe?", False)]
    )
    async def test_a_probe_starts_no_call(self, agent_with, stand_in, agent_id, usable):
        stand_in.missing.add("gone")
        stand_in.disabled.add("off")
        assert (await agent_with().probe(agent_id, OWNER)).usable is usable
        assert stand_in.calls == []

    @pytest.mark.parametrize(("status", "usable"), [(403, False), (503, None)])
    async def test_a_probe_needs_the_owners_token(self, agent_with, stand_in, status, usable):
        stand_in.script_exchanges(refuses(status))
        assert (await agent_with().probe("reviewer", OWNER)).usable is usable

    async def test_a_probe_without_an_answer_decides_nothing(self, agent_with):
        async with nobody_listening() as url:
            assert (await agent_with(url=url).probe("reviewer", OWNER)).usable is None
