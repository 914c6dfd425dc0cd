import asyncio
import json
from contextlib import aclosing

import bson
import pytest
from fastapi import FastAPI
from pydantic import ValidationError

from app.definitions.tasks.documents import read_task, task_fields
from app.definitions.tasks.models import Task
from app.kit.errors import BadRequest
from app.triggers.rules.messages import RuleSet, SandboxRequest
from app.triggers.rules.sandbox import PROCESSES, Sandbox
from app.triggers.rules.trigger_rules import Match, TriggerRules
from tests.support.deliveries import delivery, was_parsed
from tests.support.serving import serve

BACKTRACKING = {"properties": {"name": {"pattern": "^(a+)+$"}}}
BAIT = {"name": "a" * 60 + "!"}


@pytest.fixture(scope="module")
async def screening():
    async with aclosing(Sandbox(cpu_seconds=0.3)) as sandbox:
        yield TriggerRules(sandbox)


def task(owner="owner@example.com", task_id="task", **rules):
    return Task(id=task_id, name="Task", owner_id=owner, trigger={"type": "webhook"} | rules)


async def screen(screening, body, **rules):
    return await screening.screen(task(**rules), delivery(body=body))


async def test_a_trigger_without_rules_needs_no_sandbox_and_parses_nothing():
    received = delivery()
    assert await TriggerRules(sandbox=None).screen(task(), received) == Match({})
    assert not was_parsed(received)


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"condition": "action =="}, "trigger.condition: not JMESPath"),
        ({"condition": "a[0:2] && lenght(b)"}, "no function lenght"),
        ({"condition": "contains(a)"}, "takes 2"),
        ({"condition": "(" * 999 + "a" + ")" * 999}, "too deep"),
        ({"payload_schema": {"type": "thing"}}, r"at \$.type"),
        ({"payload_schema": {"pattern": "("}}, "regex"),
        ({"payload_schema": {"$schema": []}}, "must be a string"),
        ({"payload_schema": {"items": {"$ref": "#/$defs/absent"}}}, "inside the schema"),
        ({"required_inputs": ["number"]}, "not in trigger.input_mappings"),
    ],
)
async def test_rules_that_cannot_work_are_refused_at_save(screening, rules, cause):
    with pytest.raises(BadRequest, match=cause):
        await screening.check(task(**rules), None)


async def test_a_remote_reference_is_never_fetched(screening):
    server, fetched = FastAPI(), []
    server.get("/schema")(lambda: fetched.append(True) or {})
    async with serve(server) as url:
        schema = {"$ref": f"{url}/schema"}
        with pytest.raises(BadRequest, match="None is fetched"):
            await screening.check(task(payload_schema=schema), None)
        assert (await screen(screening, {}, payload_schema=schema)).kind == "rejected"
    assert not fetched


def test_any_schema_survives_storage_or_is_refused():
    schema = {"$ref": "#/$defs/a.b", "$id": "urn:example:a", "$defs": {"a.b": {"maximum": 10**30, "const": {"\0": 1}}}}
    stored = bson.decode(bson.encode({"_id": "task"} | task_fields(task(payload_schema=schema))))
    assert read_task(stored).trigger.payload_schema == schema
    for unfit in ({"maximum": float("inf")}, {"title": "x" * 70_000}, "not json"):
        with pytest.raises(ValidationError):
            task(payload_schema=unfit)


async def test_a_condition_that_does_not_hold_says_what_it_saw(screening):
    condition = "action == 'opened' && contains(pull.labels[0].name, 'bug')"
    outcome = await screen(screening, {"action": "closed", "pull": {"labels": [{"name": "x"}]}}, condition=condition)
    assert outcome.kind == "filtered"
    assert outcome.reason == f'The condition {condition} gave false; action is "closed"; pull.labels[0].name is "x".'


@pytest.mark.parametrize(("value", "holds"), [(0, True), ("x", True), ("", False), ([], False), (None, False)])
async def test_truth_is_jmespaths(screening, value, holds):
    assert isinstance(await screen(screening, {"a": value}, condition="a"), Match) == holds


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"condition": "length(absent) > `1`"}, "length() needs"),
        ({"payload_schema": {"properties": {"name": {"type": "integer"}}}}, "at $.name"),
        ({"payload_schema": {"$ref": "#"}}, "for ever"),
        ({"input_mappings": {"id": "absent"}, "required_inputs": ["id"]}, "no absent"),
        ({"input_mappings": {"a": "name", "b": "name"}}, "too large"),
    ],
)
async def test_a_rejection_names_its_cause_briefly(screening, rules, cause):
    outcome = await screen(screening, {"name": "\ud800" + "x" * 40_000}, **rules)
    assert (outcome.kind, outcome.refusal.status) == ("rejected", 400)
    assert cause in outcome.reason
    assert len(outcome.reason.encode()) < 500


@pytest.mark.parametrize(
    "rules",
    [
        {"filter": {"conditions": [{"field": "action", "values": ["opened"]}]}},
        {"condition": "action == 'opened'"},
        {"payload_schema": {"type": "object"}},
        {"input_mappings": {"action": "action"}, "required_inputs": ["action"]},
        {"provider": "agentfleet"},
    ],
    ids=lambda rules: next(iter(rules)),
)
async def test_broken_json_is_blamed_and_not_the_rule_that_it_fails(screening, rules):
    outcome = await screen(screening, b'{"action": "opened"\n "number": 7}', **rules)
    assert outcome.reason == "The body is not valid JSON. Expecting ',' delimiter at line 2, column 2."


async def test_a_reason_shows_non_latin_text_as_it_is(screening):
    outcome = await screen(screening, {"状態": "閉"}, condition="\"状態\" == '開'")
    assert outcome.reason.endswith('"状態" is "閉".')


async def test_further_expressions_give_comparable_text(screening):
    rules = RuleSet(values={"first": "a", "second": "absent"})
    answer = await screening.sandbox.ask("owner", "task", SandboxRequest(rules, b'{"a": {"y": 1, "x": 2}}'))
    assert answer.values == {"first": '{"x": 2, "y": 1}', "second": "null"}


def doubling_references(levels):
    twice = {str(level): {"allOf": [{"$ref": f"#/$defs/{level + 1}"}] * 2} for level in range(levels)}
    return {"$ref": "#/$defs/0", "$defs": twice | {str(levels): {}}}


@pytest.mark.parametrize(
    "rules",
    [
        {"payload_schema": BACKTRACKING},
        {"payload_schema": doubling_references(40)},
        {"condition": "name" + " | join('', [@, @, @, @])" * 40},
    ],
    ids=["pattern", "references", "expression"],
)
async def test_a_runaway_rule_is_stopped_and_the_next_delivery_is_served(screening, rules):
    outcome = await screen(screening, BAIT, **rules)
    assert outcome.kind == "rejected"
    assert "processor time" in outcome.reason or "memory" in outcome.reason
    assert await screen(screening, BAIT, condition="name") == Match({})


@pytest.mark.parametrize("other", [{"owner": "other@example.com"}, {"task_id": "other"}])
async def test_one_tasks_backlog_does_not_hold_up_another(screening, other):
    await asyncio.gather(*(screen(screening, BAIT, owner=owner, condition="name") for owner in "ab"))
    backlog = [asyncio.create_task(screen(screening, BAIT, payload_schema=BACKTRACKING)) for _ in range(PROCESSES * 5)]
    await asyncio.sleep(0)
    assert await screen(screening, BAIT, condition="name", **other) == Match({})
    assert sum(each.done() for each in backlog) < PROCESSES
    for each in backlog:
        each.cancel()
    await asyncio.wait(backlog)
    assert await screen(screening, BAIT, condition="name") == Match({})


@pytest.mark.parametrize(
    ("sent", "mapped"),
    [
        ('{"x": [1, 2.5, true, null]}', {"x": [1, 2.5, True, None]}),
        ("9223372036854775808", "9223372036854775808"),
        ("9" * 5000, "9" * 5000),
        ("0.12345678901234567890123", "0.12345678901234567890123"),
        ("NaN", "NaN"),
        ('"\\ud800"', "\\ud800"),
        ('{"$ref": "a", "$id": 1}', '{"$ref": "a", "$id": 1}'),
        ('{"\\u0000": 1}', '{"\\u0000": 1}'),
        ("[" * 200 + "]" * 200, "[" * 200 + "]" * 200),
    ],
    ids=lambda value: json.dumps(value)[:20],
)
async def test_a_mapped_value_that_mongodb_cannot_hold_arrives_as_text(screening, sent, mapped):
    mappings = {"value": "list.1.a", "optional": "list.2"}
    passed = await screen(screening, f'{{"list": [0, {{"a": {sent}}}]}}'.encode(), input_mappings=mappings)
    assert bson.decode(bson.encode(passed.inputs)) == {"value": mapped}


async def test_multiples_are_decimal(screening):
    rules = {"payload_schema": {"items": {"multipleOf": 0.01}}}
    assert await screen(screening, b'[19.99, 0.07, 3, 1e20, "text"]', **rules) == Match({})
    for body in (b"[19.995]", b"[1e999]", b"[NaN]"):
        assert "not a multiple of 0.01" in (await screen(screening, body, **rules)).reason
