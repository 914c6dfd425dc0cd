"""A refusal is sentences, says which fields are to blame, and covers whatever a request does not know."""

import re

import pytest

from tests.support.users import GITHUB, task_body


async def refused(user, method, path, body=None, **options):
    reply = await user.request(method, path, body, **options)
    assert reply.is_client_error, reply.text
    return reply.json()


async def test_a_refusal_has_a_sentence_for_each_field(owner):
    trigger = {"type": "cron", "schedule": "0 9 * * *", "missed": "all", "timzone": "UTC"}
    assert await refused(owner, "POST", "/tasks", {"trigger": trigger}) == {
        "detail": "name: is required. trigger.missed: must be 'once' or 'skip'. "
        "trigger.timzone: there is no such field. Did you mean timezone?",
        "errors": [
            {"field": ["name"], "message": "Is required."},
            {"field": ["trigger", "missed"], "message": "Must be 'once' or 'skip'."},
            {"field": ["trigger", "timzone"], "message": "There is no such field. Did you mean timezone?"},
        ],
    }


@pytest.mark.parametrize(
    ("fields", "blamed"),
    [
        ({"dynamic_agent_id": None}, "dynamic_agent_id"),
        ({"prompt": " "}, "prompt"),
        ({"playbook": "absent"}, "playbook"),
        ({"fallback": "absent"}, "fallback"),
        ({"notify": {"to": ["nobody"]}}, "notify.to"),
        ({"trigger": {"type": "cron", "schedule": "61 * * * *"}}, "trigger.schedule"),
        ({"trigger": {"type": "cron", "schedule": "0 9 * * *", "timezone": "Mars"}}, "trigger.timezone"),
        ({"trigger": {"type": "interval", "hours": 0}}, "trigger"),
        ({"trigger": {"type": "webhook", "provider": "pigeon"}}, "trigger.provider"),
        ({"trigger": GITHUB | {"condition": "a =="}}, "trigger.condition"),
        ({"trigger": GITHUB | {"debounce": {"key": "a ==", "seconds": 1}}}, "trigger.debounce.key"),
        (
            {"trigger": GITHUB | {"debounce": {"seconds": 9, "max_wait_seconds": 1}}},
            "trigger.debounce.max_wait_seconds",
        ),
        ({"trigger": GITHUB | {"payload_schema": {"type": 1}}}, "trigger.payload_schema"),
        ({"trigger": GITHUB, "concurrency": {"key": "a ==", "limit": 2}}, "concurrency.key"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_rule_that_is_broken_names_its_field(owner, fields, blamed):
    (error,) = (await refused(owner, "POST", "/tasks", task_body() | fields))["errors"]
    assert error["field"] == blamed.split(".")
    assert re.fullmatch(r"[A-Z].*\.", error["message"])


async def test_a_refusal_that_no_field_is_to_blame_for_has_only_its_detail(owner):
    assert await refused(owner, "POST", "/tasks", []) == {"detail": "The body must hold keys and values."}
    assert await refused(owner, "POST", "/tasks") == {"detail": "The body is required."}
    assert await refused(owner, "GET", "/tasks/absent") == {"detail": "There is no such task."}


async def test_every_route_that_changes_something_refuses_what_it_does_not_know(admin, service):
    document = (await service.http.get(f"{service.urls[0]}/openapi.json")).json()
    changes = [
        (method.upper(), re.sub(r"{\w+}", "1", path.removeprefix("/api/v1")))
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
        if method != "get" and "security" in operation
    ]
    assert len(changes) > 20
    for method, path in changes:
        errors = (await refused(admin, method, path, params={"surprise": "1"}))["errors"]
        assert errors == [{"field": ["surprise"], "message": "There is no such query parameter."}], path
        if path not in ("/events", "/apply"):  # a sender's own data, and a manifest, whose mistakes have their own form
            errors = (await refused(admin, method, path, {"surprise": 1}))["errors"]
            assert {"field": ["surprise"], "message": "There is no such field."} in errors, path


async def test_a_dry_run_that_does_not_exist_runs_nothing(owner):
    task = await owner.create()
    await refused(owner, "POST", f"{task.path}/run", params={"dry_run": "true"})
    assert "Did you mean dry_run?" in (await refused(owner, "POST", "/apply", {}, params={"dryrun": "1"}))["detail"]
    assert await task.runs() == []


async def test_a_list_refuses_a_filter_that_it_does_not_have(owner):
    assert "Did you mean state?" in (await refused(owner, "GET", "/runs", params={"status": "failed"}))["detail"]
    await refused(owner, "GET", "/tasks", params={"enabled": "false"})


async def test_a_signed_delivery_and_a_reading_of_one_thing_may_carry_any_parameter(owner):
    task = await owner.create(GITHUB)
    assert (await owner.get(task.path, cache="1"))["id"] == task.id
    task.id += "?source=github"
    await task.accept()


@pytest.mark.parametrize(
    "trigger",
    [
        {"type": "manual"},
        {"type": "cron", "schedule": "0 9 * * *"},
        {"type": "interval", "hours": 9},
        {"type": "event", "event_type": "build.failed"},
        GITHUB | {"filter": {"event": "issues", "actions": ["opened"]}, "rate_limit": {"limit": 1}},
    ],
    ids=lambda trigger: trigger["type"],
)
async def test_a_task_can_be_sent_back_as_it_was_given(owner, trigger):
    task = await owner.create(trigger, budget={"max_runs_per_day": 3})
    assert (await owner.call("PUT", task.path, task.created))["trigger"] == task.created["trigger"]
