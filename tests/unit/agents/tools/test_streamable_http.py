import asyncio
import json

import jwt
import pytest
from mcp.types import CallToolResult, ImageContent, TextContent

from app.agents.interface import Ending, Owner
from app.agents.text import CUT_MARK
from app.agents.tools import connection
from tests.support.agent import endless, held, refuses, responds, streams
from tests.support.relay import Relay
from tests.support.serving import nobody_listening
from tests.support.tool_calls import OWNER, call, failure_of
from tests.support.tool_server import running_tool_server
from tests.support.waiting import eventually

OTHER = Owner("other@example.com", "other-id")
AS_OWNER = {"audience": "notes"}


def error(code, status=200):
    return responds(status, {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": "No such note"}})


def subject_of(bearer):
    return jwt.decode(bearer.removeprefix("Bearer "), options={"verify_signature": False})["sub"]


async def hangs_up(wire):
    await wire.start(200, "application/json")


async def test_calls_share_one_handshake_and_one_list(toolset, any_server):
    tools = await toolset(url=any_server.url)
    results = await asyncio.gather(*(call(tools, "get_sum", a=n, b=1) for n in range(5)))
    assert [result.structured for result in results] == [{"sum": n + 1} for n in range(5)]
    assert json.loads(results[0].text) == {"sum": 1}
    earlier = "server/discover" in any_server.instead
    methods = ("server/discover", "initialize", "tools/list", "tools/call", "GET")
    assert [*map(any_server.count, methods)] == [1, earlier, 1, 5, 0]


async def test_a_call_carries_the_operators_key_and_its_own(toolset, any_server):
    tools = await toolset(url=any_server.url, key_env="KEY", environment={"KEY": "s3cret"})
    assert (await call(tools, "add_note", options={"key": "run-1/3"}, text="é")).text == "added é"
    assert [(each.key, each.authorization) for each in any_server.calls] == [("run-1/3", "Bearer s3cret")]


async def test_no_session_carries_two_owners_tokens(toolset, server):
    server.instead["server/discover"] = refuses(404)
    tools = await toolset(url=server.url, owner_token=AS_OWNER)
    for owner in (OWNER, OTHER, OWNER):
        await call(tools, "get_sum", owner, a=1, b=1)
    pairs = {
        (headers["mcp-session-id"], subject_of(headers["authorization"]))
        for _, headers in server.requests
        if "mcp-session-id" in headers
    }
    assert sorted(subject for _, subject in pairs) == ["other-id", "owner-id"]
    assert len(dict(pairs)) == 2


async def test_a_refused_token_is_replaced_and_the_call_is_not_sent_again(toolset, server, stand_in):
    tools = await toolset(url=server.url, owner_token=AS_OWNER)
    server.instead["tools/call"] = refuses(401)
    assert (await failure_of(call(tools, "add_note", text="a"))).ending is Ending.NOT_STARTED
    assert server.count("tools/call") == 1
    server.instead.clear()
    await call(tools, "add_note", text="a")
    assert len(stand_in.exchanges) == 2


async def test_what_before_send_raises_stops_the_call(toolset, server):
    async def lease_is_lost():
        raise TimeoutError

    with pytest.raises(TimeoutError):
        await call(await toolset(url=server.url), "add_note", options={"before_send": lease_is_lost}, text="a")
    assert server.count("tools/call") == 0


async def test_a_tools_error_is_a_result(toolset, any_server):
    tools = await toolset(url=any_server.url)
    results = [await call(tools, "get_error", text="No such note")]
    any_server.instead["tools/call"] = error(-32602)
    results.append(await call(tools, "add_note", text="a"))
    assert [(each.is_error, "No such note" in each.text) for each in results] == [(True, True)] * 2


async def test_a_long_result_is_cut_and_marked(toolset, server):
    result = await call(await toolset(url=server.url, max_result_bytes=1000), "get_bytes", size=2_000_000)
    assert (result.text, result.cut, result.structured) == ("x" * 1000 + CUT_MARK, True, None)


async def test_what_is_not_text_is_named(toolset, server):
    @server.mcp.tool()
    def get_chart() -> CallToolResult:
        return CallToolResult(content=[TextContent(text="Here"), ImageContent(data="AA==", mime_type="image/png")])

    assert (await call(await toolset(url=server.url), "get_chart")).text == "Here\n[left out: image of type image/png]"


@pytest.mark.parametrize(
    ("reply", "ending", "named"),
    [
        (refuses(429, retry_after=7), Ending.UNAVAILABLE, "HTTP 429"),
        (refuses(403, {"error": "Bad key s3cret-of-ours"}), Ending.FAILED, "Bad key [token]"),
        (responds(307, b"", headers={"location": "/mcp"}), Ending.FAILED, "Redirects are not followed"),
        (refuses(500), Ending.UNKNOWN, "HTTP 500"),
        (error(-32603, 502), Ending.UNKNOWN, "HTTP 502"),
        (error(-32603), Ending.UNKNOWN, "No such note"),
        (error(-32001), Ending.UNKNOWN, "No such note"),
        (responds(202, b""), Ending.UNKNOWN, "no usable answer"),
        (responds(200, b"<html>", "text/html"), Ending.UNKNOWN, "no usable answer"),
        (responds(200, b"{"), Ending.UNKNOWN, "no usable answer"),
        (hangs_up, Ending.UNKNOWN, "connection broke"),
        (streams(b": hello\n\n"), Ending.UNKNOWN, "connection broke"),
        (streams(b"id: 1\nretry: 1\ndata:\n\n"), Ending.UNKNOWN, "connection broke"),
        (endless(b" " * 2**20, content_type="application/json"), Ending.UNKNOWN, "larger than 16 MiB"),
        (endless(b"data: " + b"x" * 2**20), Ending.UNKNOWN, "no usable answer"),
    ],
)
async def test_a_write_is_sent_once_and_is_unknown_without_proof(toolset, any_server, reply, ending, named):
    tools = await toolset(url=any_server.url, key_env="KEY", environment={"KEY": "s3cret-of-ours"})
    any_server.instead |= {"tools/call": reply, "GET": refuses(503)}
    outcome = await failure_of(call(tools, "add_note", text="a"))
    assert (outcome.ending, any_server.count("tools/call")) == (ending, 1)
    assert named in outcome.reason
    del any_server.instead["tools/call"]
    assert (await call(tools, "add_note", text="b")).text == "added b"


async def test_a_reused_connection_that_breaks_is_not_tried_again(toolset, server):
    relay = Relay(server.url.split("/")[2])
    async with relay.serving():
        tools = await toolset(url=f"http://{relay.address}/mcp")
        writing = asyncio.create_task(call(tools, "add_note", text="hold"))
        await eventually(lambda: server.calls)
        for writer in relay._writers:  # unlike `cut`, this would let a second try through
            writer.close()
        assert ((await failure_of(writing)).ending, server.count("tools/call")) == (Ending.UNKNOWN, 1)


@pytest.mark.parametrize("reply", [held(asyncio.Event(), first=None), endless(b": still here\n\n")])
async def test_a_call_has_a_deadline(toolset, any_server, reply):
    tools = await toolset(url=any_server.url)
    await tools.list(OWNER)
    tools.servers.by_name["notes"].timeout_seconds = 0.3
    any_server.instead["tools/call"] = reply
    outcome = await failure_of(call(tools, "add_note", text="a"))
    assert (outcome.ending, "timeout_seconds" in outcome.reason) == (Ending.UNKNOWN, True)


async def test_one_calls_trouble_spares_another_on_the_same_session(toolset, any_server):
    tools = await toolset(url=any_server.url)
    slow = asyncio.create_task(call(tools, "add_note", text="hold"))
    await eventually(lambda: any_server.calls)
    any_server.instead["tools/call"] = hangs_up
    await failure_of(call(tools, "add_note", text="a"))
    any_server.release.set()
    assert (await slow).text == "added hold"


async def test_a_server_that_is_down_provably_got_nothing(toolset):
    async with nobody_listening() as url:
        outcome = await failure_of((await toolset(url=url)).list(OWNER))
    assert (outcome.ending, "Tool server 'notes' cannot be reached" in outcome.reason) == (Ending.UNAVAILABLE, True)


async def test_a_restarted_server_gets_a_new_session_and_no_repeat(toolset):
    async with running_tool_server() as first:
        first.instead["server/discover"] = refuses(400)
        tools = await toolset(url=first.url)
        await call(tools, "add_note", text="a")
    async with running_tool_server(port=int(first.url.split(":")[2].split("/")[0])) as second:
        assert (await failure_of(call(tools, "add_note", text="b"))).ending is Ending.NOT_STARTED
        assert second.calls == []
        assert (await call(tools, "add_note", text="b")).text == "added b"


async def test_a_tool_that_has_changed_since_it_was_listed_is_not_called(toolset, server, monkeypatch):
    monkeypatch.setattr(connection, "LISTING_SECONDS", 0)
    tools = await toolset(url=server.url)
    before = await tools.list(OWNER)
    server.mcp.remove_tool("add_note")
    server.mcp.remove_tool("delete_note")
    server.mcp.add_tool(server.get_sum, name="add_note")
    for name, change in (("add_note", "changed the arguments of"), ("delete_note", "no longer has")):
        outcome = await failure_of(tools.call(OWNER, before[f"notes.{name}"], {"text": "a"}))
        assert (outcome.ending, change in outcome.reason, server.calls) == (Ending.FAILED, True, [])


@pytest.mark.parametrize(
    ("listing", "named"),
    [({"tools": [{"name": "get_note", "inputSchema": []}]}, "tools.0.inputSchema"), ({"nextCursor": "a"}, "100 pages")],
)
async def test_a_list_that_is_wrong_or_endless_says_so(toolset, server, listing, named):
    server.instead["server/discover"] = refuses(400)
    reply = json.dumps({"jsonrpc": "2.0", "id": 0, "result": {"tools": []} | listing})
    server.instead["tools/list"] = streams(f"data: {reply}\n\n".encode())
    outcome = await failure_of((await toolset(url=server.url)).list(OWNER))
    assert outcome.ending is Ending.FAILED
    assert named in outcome.reason
