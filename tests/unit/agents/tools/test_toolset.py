from dataclasses import replace

import pytest
from mcp.types import ToolAnnotations

from app.agents.interface import Ending
from app.agents.tools.grants import Grant, Grants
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


async def test_a_survey_warns_when_only_a_star_grants_read_to_a_tool_that_says_it_writes(toolset, server):
    for name, reads in {"starred": False, "named": False, "asked": False, "reading": True}.items():
        server.mcp.add_tool(server.add_note, name, annotations=ToolAnnotations(read_only_hint=reads))
    tools = await toolset({"read": ["*", "named"], "ask": ["asked"]}, url=server.url)
    (problem,) = (await tools.survey(OWNER, 60)).problems
    assert problem.endswith("their server says that they write: notes.starred.")
    assert tools.grant_of("notes.starred") is Grant.READ


async def test_a_survey_names_every_server_that_fails_and_is_as_bad_as_the_worst(toolset, tmp_path):
    async with nobody_listening() as url:
        tools, missing = await toolset(url=url), await toolset(command=[str(tmp_path / "absent")])
        tools.servers.by_name["other"] = missing.servers.by_name["notes"]
        both = replace(tools, grants={**tools.grants, "other": Grants(read=["*"])})
        outcome = await failure_of(both.survey(OWNER, 60))
    assert outcome.ending is Ending.FAILED
    assert "cannot be reached" in outcome.reason
    assert "must be the program alone" in outcome.reason


@pytest.mark.parametrize("dialect", [{}, {"$schema": "http://json-schema.org/draft-07/schema#"}])
async def test_a_pattern_from_javascript_or_go_is_applied(tools, dialect):
    properties = {"text": {"pattern": r"^(?<word>\p{L}+)$"}, "inner": {"$ref": "#"}}
    tool = Tool("notes.get_note", "", {**dialect, "type": "object", "properties": properties}, Grant.READ)
    assert await tools.servers.checker.flaw(OWNER, tool) is None
    assert await tools.check(OWNER, tool, {"text": "Zoë", "inner": {"text": "Åsa"}}) is None
    assert "at $.inner.text, 'R2' does not match" in await tools.check(OWNER, tool, {"inner": {"text": "R2"}})


@pytest.mark.parametrize("schema", [{"pattern": "("}, {"patternProperties": {r"\p{L}": {}}}])
async def test_a_pattern_that_cannot_be_applied_is_a_flaw(tools, schema):
    assert "pattern" in await tools.servers.checker.flaw(OWNER, Tool("notes.get_note", "", schema, Grant.READ))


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
        ({"pattern": "^(a|a)+$"}, "processor time"),
    ],
)
async def test_a_schema_that_cannot_be_applied_fails_its_own_call(tools, server, schema, named):
    schema = {keyword: server.url if value == "SERVER" else value for keyword, value in schema.items()}
    tool = Tool("notes.get_note", "", {"type": "object", "properties": {"text": schema}}, Grant.READ)
    outcome = await failure_of(tools.check(OWNER, tool, {"text": "a" * 50 + "!"}))
    assert (outcome.ending, server.requests) == (Ending.FAILED, [])
    assert named in outcome.reason
