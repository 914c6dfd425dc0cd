from dataclasses import replace

import pytest

from app.agents.interface import Ending
from app.agents.tools.grants import Grant
from app.agents.tools.interface import Tool
from tests.support.serving import nobody_listening
from tests.support.tool_calls import OWNER, failure_of

GRANTS = {"read": ["get_n*", "get_sum", "*_note"], "write": ["add_*", "delete_*"], "ask": ["delete_*", "merge_*"]}


@pytest.fixture
async def tools(toolset, server):
    return await toolset(GRANTS, url=server.url)


async def granted(tools):
    return {name.removeprefix("notes."): tool.grant for name, tool in (await tools.list(OWNER)).items()}


async def test_the_strictest_grant_wins_and_the_rest_are_not_offered(tools):
    assert await granted(tools) == {"add_note": "write", "delete_note": "ask", "get_note": "read", "get_sum": "read"}


async def test_patterns_and_read_only_narrow_and_never_widen(tools):
    assert await granted(tools.narrowed(["*.*"])) == await granted(tools)
    assert [*await granted(tools.narrowed(["notes.*_note"]).narrowed(["notes.get_*"]))] == ["get_note"]
    assert [*await granted(tools.narrowed(read_only=True).narrowed(["notes.*"]))] == ["get_note", "get_sum"]


async def test_a_call_beyond_the_grants_is_never_sent(tools, server):
    write = replace((await tools.list(OWNER))["notes.add_note"], grant=Grant.READ)
    outcome = await failure_of(tools.narrowed(read_only=True).call(OWNER, write, {"text": "a"}))
    assert (outcome.ending, server.calls) == (Ending.FAILED, [])


async def test_a_server_that_is_narrowed_away_is_not_asked(toolset):
    async with nobody_listening() as url:
        tools = await toolset({"write": ["*"]}, url=url)
        for narrowed in (tools.narrowed([]), tools.narrowed(["other.*"]), tools.narrowed(read_only=True)):
            assert (bool(narrowed), await narrowed.list(OWNER)) == (False, {})


async def test_a_survey_names_the_tools_and_the_grants_that_match_nothing(tools):
    survey = await tools.survey(OWNER, 60)
    assert survey.summary == (
        "Granted tools: notes.get_note, notes.get_sum (read); notes.add_note (write); notes.delete_note (ask)."
    )
    assert survey.problems == ["These grants in AGENTS_FILE match no tool: notes.merge_*."]


async def test_arguments_are_checked_against_the_schema(tools):
    tool = (await tools.list(OWNER))["notes.get_sum"]
    assert await tools.check(OWNER, tool, {"a": 1, "b": 2}) is None
    assert "at $.b, 'two' is not of type 'integer'" in await tools.check(OWNER, tool, {"a": 1, "b": "two"})
    assert "must be a JSON object" in await tools.check(OWNER, tool, [1, 2])
    for unsendable in (float("nan"), "\ud800"):
        assert "plain JSON" in await tools.check(OWNER, tool, {"a": 1, "b": 2, "c": unsendable})


@pytest.mark.parametrize(
    ("schema", "named"),
    [
        ({"type": "text"}, "sends a wrong schema"),
        ({"$ref": "SERVER"}, "None is fetched"),
        ({"pattern": "^(a+)+$"}, "processor time"),
    ],
)
async def test_a_schema_that_cannot_be_applied_fails_its_own_call(tools, server, schema, named):
    schema = {keyword: server.url if value == "SERVER" else value for keyword, value in schema.items()}
    tool = Tool("notes.get_note", "", {"type": "object", "properties": {"text": schema}}, Grant.READ)
    outcome = await failure_of(tools.check(OWNER, tool, {"text": "a" * 50 + "!"}))
    assert (outcome.ending, server.requests) == (Ending.FAILED, [])
    assert named in outcome.reason
