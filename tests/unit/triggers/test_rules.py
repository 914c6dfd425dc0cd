import asyncio
import json
from contextlib import aclosing

import bson
import pytest
from fastapi import FastAPI
from pydantic import ValidationError

from app.definitions.tasks.documents import read_task, task_fields
from app.definitions.tasks.models import Task
from app.expressions.messages import RuleSet, RulesRequest
from app.expressions.sandbox import PROCESSES, Sandbox
from app.kit.errors import BadRequest
from app.senders.providers import load_providers
from app.triggers.rules.loop_guard import LoopGuard
from app.triggers.rules.trigger_rules import Match, Mismatch, TriggerRules
from tests.support.deliveries import delivery, was_parsed
from tests.support.serving import serve

PROVIDERS = load_providers(None, 0)
BACKTRACKING = {"properties": {"name": {"pattern": "^(a|a)+$"}}}
BAIT = {"name": "a" * 60 + "!"}


@pytest.fixture(scope="module")
async def trigger_rules():
    async with aclosing(Sandbox(cpu_seconds=0.3)) as sandbox:
        yield TriggerRules(sandbox, PROVIDERS, LoopGuard({}))


def task(owner="owner@example.com", task_id="task", **rules):
    return Task(id=task_id, name="Task", owner_id=owner, trigger={"type": "webhook"} | rules)


async def apply(trigger_rules, body, **rules):
    return await trigger_rules.apply(task(**rules), delivery(body=body))


async def rejection(trigger_rules, body, **rules):
    with pytest.raises(BadRequest) as refused:
        await apply(trigger_rules, body, **rules)
    return str(refused.value)


async def test_a_trigger_without_rules_needs_no_sandbox_and_parses_nothing():
    received = delivery()
    assert await TriggerRules(None, PROVIDERS, LoopGuard({})).apply(task(provider="github"), received) == Match({})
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
async def test_rules_that_cannot_work_are_refused_at_save(trigger_rules, rules, cause):
    with pytest.raises(BadRequest, match=cause):
        await trigger_rules.check(task(**rules), None)


async def test_a_remote_reference_is_never_fetched(trigger_rules):
    server, fetched = FastAPI(), []
    server.get("/schema")(lambda: fetched.append(True) or {})
    async with serve(server) as url:
        schema = {"$ref": f"{url}/schema"}
        with pytest.raises(BadRequest, match="None is fetched"):
            await trigger_rules.check(task(payload_schema=schema), None)
        await rejection(trigger_rules, {}, payload_schema=schema)
    assert not fetched


def test_any_schema_survives_storage_or_is_refused():
    schema = {"$ref": "#/$defs/a.b", "$id": "urn:example:a", "$defs": {"a.b": {"maximum": 10**30, "const": {"\0": 1}}}}
    stored = bson.decode(bson.encode({"_id": "task"} | task_fields(task(payload_schema=schema))))
    assert read_task(stored).trigger.payload_schema == schema
    for unfit in ({"maximum": float("inf")}, {"title": "x" * 70_000}, "not json"):
        with pytest.raises(ValidationError):
            task(payload_schema=unfit)


async def test_a_condition_that_does_not_hold_says_what_it_saw(trigger_rules):
    condition = "action == 'opened' && contains(pull.labels[0].name, 'bug')"
    outcome = await apply(trigger_rules, {"action": "closed", "pull": {"labels": [{"name": "x"}]}}, condition=condition)
    assert isinstance(outcome, Mismatch)
    assert outcome.reason == f'The condition {condition} gave false; action is "closed"; pull.labels[0].name is "x".'
    assert (await apply(trigger_rules, {}, condition="pull.draft")).reason == "The condition pull.draft gave null."


@pytest.mark.parametrize(("value", "holds"), [(0, True), ("x", True), ("", False), ([], False), (None, False)])
async def test_truth_is_jmespaths(trigger_rules, value, holds):
    assert isinstance(await apply(trigger_rules, {"a": value}, condition="a"), Match) == holds


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"condition": "length(absent) > `1`"}, "length() needs"),
        ({"condition": "length(name) > '1'"}, "compares text with a number"),
        ({"payload_schema": {"properties": {"name": {"type": "integer"}}}}, "at $.name"),
        ({"payload_schema": {"$ref": "#"}}, "for ever"),
        ({"input_mappings": {"id": "absent"}, "required_inputs": ["id"]}, "no absent"),
        ({"input_mappings": {"a": "name", "b": "name"}}, "too large"),
    ],
)
async def test_a_rejection_names_its_cause_briefly(trigger_rules, rules, cause):
    reason = await rejection(trigger_rules, {"name": "\ud800" + "x" * 40_000}, **rules)
    assert cause in reason
    assert len(reason.encode()) < 500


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
async def test_broken_json_is_blamed_and_not_the_rule_that_it_fails(trigger_rules, rules):
    try:
        reason = (await apply(trigger_rules, b'{"action": "opened"\n "number": 7}', **rules)).reason
    except BadRequest as refusal:
        reason = str(refusal)
    assert reason == "The body is not valid JSON. Expecting ',' delimiter at line 2, column 2."


async def test_a_reason_shows_non_latin_text_as_it_is(trigger_rules):
    outcome = await apply(trigger_rules, {"状態": "閉"}, condition="\"状態\" == '開'")
    assert outcome.reason.endswith('"状態" is "閉".')


async def test_further_expressions_give_comparable_text(trigger_rules):
    rules = RuleSet(values={"first": "a", "second": "absent"})
    answer = await trigger_rules.sandbox.evaluate("owner", "task", RulesRequest(rules, b'{"a": {"y": 1, "x": 2}}'))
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
async def test_a_runaway_rule_is_stopped_and_the_next_delivery_is_served(trigger_rules, rules):
    reason = await rejection(trigger_rules, BAIT, **rules)
    assert "processor time" in reason or "memory" in reason
    assert await apply(trigger_rules, BAIT, condition="name") == Match({})


@pytest.mark.parametrize("other", [{"owner": "other@example.com"}, {"task_id": "other"}])
async def test_one_tasks_backlog_does_not_hold_up_another(trigger_rules, other):
    await asyncio.gather(*(apply(trigger_rules, BAIT, owner=owner, condition="name") for owner in "ab"))
    backlog = [
        asyncio.create_task(rejection(trigger_rules, BAIT, payload_schema=BACKTRACKING)) for _ in range(PROCESSES * 5)
    ]
    await asyncio.sleep(0)
    assert await apply(trigger_rules, BAIT, condition="name", **other) == Match({})
    assert sum(each.done() for each in backlog) < PROCESSES
    for each in backlog:
        each.cancel()
    await asyncio.wait(backlog)
    assert await apply(trigger_rules, BAIT, condition="name") == Match({})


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
async def test_a_mapped_value_that_mongodb_cannot_hold_arrives_as_text(trigger_rules, sent, mapped):
    mappings = {"value": "list.1.a", "optional": "list.2"}
    passed = await apply(trigger_rules, f'{{"list": [0, {{"a": {sent}}}]}}'.encode(), input_mappings=mappings)
    assert bson.decode(bson.encode(passed.inputs)) == {"value": mapped}


async def test_multiples_are_decimal(trigger_rules):
    rules = {"payload_schema": {"items": {"multipleOf": 0.01}}}
    assert await apply(trigger_rules, b'[19.99, 0.07, 3, 1e20, "text"]', **rules) == Match({})
    for body in (b"[19.995]", b"[1e999]", b"[NaN]"):
        assert "not a multiple of 0.01" in await rejection(trigger_rules, body, **rules)


@pytest.mark.parametrize(
    ("event", "filtered_on", "wanted"),
    [
        ({"app_id": "A1"}, None, False),
        ({"bot_profile": {"app_id": "A1"}}, "event.type", False),
        ({"subtype": "message_changed", "message": {"app_id": "A1"}}, None, False),
        ({"app_id": "A1"}, "event.app_id", True),
        ({"app_id": "A2"}, None, True),
        ({"user": "U1"}, None, True),
    ],
)
async def test_a_slack_app_hears_its_own_messages_only_if_it_asks(trigger_rules, event, filtered_on, wanted):
    body = {"api_app_id": "A1", "event": {"type": "message"} | event}
    only = filtered_on and {"conditions": [{"field": filtered_on, "values": ["message", "A1"]}]}
    assert isinstance(await apply(trigger_rules, body, provider="slack", filter=only), Match) is wanted
