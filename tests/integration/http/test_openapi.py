"""The OpenAPI document is true, and no request that it suggests breaks the service."""

import asyncio
import json
import re

import jsonschema
import pytest

from tests.support.comparisons import has_compared
from tests.support.deployment import bare_environment, command, deploy
from tests.support.paths import ROOT
from tests.support.users import GITHUB, task_body

MANUAL_PAGE = ROOT / "docs/reference/api.md"
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
WEBEX_IS_OFF = """
[[operations]]
include-operation-id = "receive_webex_event"
checks.not_a_server_error.expected-statuses = [405, 503]
"""
ODD_VALUES = ("%00", "a%00b", "%ff", "9" * 30, "-1", "$ne", "a:" + "9" * 30, "0001-01-01T00:00:00%2B23:59")
ODD_VALUES += ("9999-12-31T23:59:59-23:59", "x" * 3000)
ODD_BODIES = (b"", b"null", b"[]", b"{}", b'"\\ud800"', b"\xff", b"[" * 5000)


@pytest.fixture(scope="module")
async def fuzzed(servers, tmp_path_factory):
    async with deploy(servers, tmp_path_factory.mktemp("fuzzed")) as deployment:
        yield deployment


@pytest.fixture(scope="module")
def user(fuzzed):
    return fuzzed.user(admin=True)


@pytest.fixture(scope="module")
async def document(fuzzed):
    return (await fuzzed.http.get(f"{fuzzed.urls[0]}/openapi.json")).json()


@pytest.fixture(scope="module")
async def ids(fuzzed, user):
    """Something real for each path parameter. Then the worker stops, so that no generated task ever runs."""
    task = await user.create(GITHUB, playbook=await user.publish({"prompt": "{{ item }}", "for_each": "`[1]`"}))
    run = await user.finished(await task.accept())
    playbook_id = await user.publish({"prompt": "Deploy.", "approval": True})
    approval = await user.approval_of(await (await user.create(playbook=playbook_id)).start())
    await fuzzed.workers[0].kill()
    return {
        "task_id": task.id,
        "run_id": run["run_id"],
        "delivery_id": (await user.get(f"{task.path}/deliveries"))[0]["id"],
        "playbook_id": playbook_id,
        "version": 1,
        "number": 1,
        "step": 0,
        "index": 0,
        "approval_id": approval["id"],
        "template_id": (await user.get("/templates"))[0]["id"],
        "owner": user.email,
        "agent_id": task.agent_id,
        "comparison_id": await has_compared(task),
    }


def operations(document):
    return [
        (method.upper(), path, operation)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    ]


def conforms(document, schema, value):
    jsonschema.Draft202012Validator(schema | {"components": document["components"]}).validate(value)


def test_the_manual_lists_every_route_by_its_operation_id(document):
    rows = re.findall(r"^\| `([A-Z]+) (/\S*)` \| `(\w+)` \|", MANUAL_PAGE.read_text(), re.M)
    assert sorted(rows) == sorted((method, path, each["operationId"]) for method, path, each in operations(document))
    assert len({name for _, _, name in rows}) == len(rows)


def test_every_reply_has_a_type_and_every_example_fits_its_own(document):
    for method, path, operation in operations(document):
        for status, reply in operation["responses"].items():
            assert status == "204" or all(each.get("schema") for each in reply["content"].values()), (method, path)
    for schema in document["components"]["schemas"].values():
        for example in schema.get("examples", []):
            conforms(document, schema, example)


async def test_a_route_asks_for_an_identity_exactly_if_the_document_says_so(fuzzed, document):
    for method, path, operation in operations(document):
        reply = await fuzzed.http.request(method, fuzzed.urls[0] + re.sub(r"{\w+}", "1", path))
        assert (reply.status_code == 401) == all(operation.get("security", [{}])), (method, path)


async def test_the_document_covers_what_a_request_with_no_identity_is_shown(fuzzed, document, ids):
    listed = (await fuzzed.http.get(f"{fuzzed.urls[0]}/api/v1/tasks")).json()
    reply = document["paths"]["/api/v1/tasks"]["get"]["responses"]["200"]
    assert listed
    conforms(document, reply["content"]["application/json"]["schema"], listed)


async def test_the_reference_page_runs_only_the_services_own_scripts(fuzzed):
    page = await fuzzed.http.get(f"{fuzzed.urls[0]}/docs")
    assert "script-src 'self';" in page.headers["content-security-policy"]
    sources = re.findall(r'(?:src|"stylesheet" href)="(.*?)"', page.text)
    assert [(await fuzzed.http.get(page.url.join(source))).status_code for source in sources] == [200] * 3
    assert (await fuzzed.http.get(f"{fuzzed.urls[0]}/redoc")).status_code == 404


async def test_odd_ids_queries_and_bodies_break_nothing(fuzzed, user, document, ids):
    broken = []
    for method, path, operation in operations(document):
        requests = [(path.format(**ids), body) for body in ODD_BODIES if "requestBody" in operation]
        for parameter in operation.get("parameters", []):
            name = parameter["name"]
            if parameter["in"] == "path":
                requests += [(path.format(**ids | {name: value}), b"") for value in ODD_VALUES]
            elif parameter["in"] == "query":
                requests += [(f"{path.format(**ids)}?{name}={value}", b"") for value in ODD_VALUES]
        headers = user.headers | {"Content-Type": "application/json"}
        for target, body in requests:
            reply = await fuzzed.http.request(method, fuzzed.urls[0] + target, content=body, headers=headers)
            if reply.is_server_error:
                broken.append((reply.status_code, method, target[:200], body[:20]))
    assert broken == []


async def test_schemathesis_finds_no_server_error_and_no_mismatch(fuzzed, user, ids, tmp_path, pytestconfig):
    async def spare_task(trigger=GITHUB):
        return {"task_id": (await user.post("/tasks", task_body(trigger)))["id"]}

    # What an operation would spoil for the others, it gets one of its own.
    own = {name: await spare_task() for name in ("update_task", "delete_task", "hand_over_task")}
    own["backfill_task"] = await spare_task({"type": "cron", "schedule": "0 9 * * *"})
    own |= {name: {"playbook_id": await user.publish("Hello.")} for name in ("update_playbook", "delete_playbook")}
    own["cancel_run"] = {"run_id": (await user.post(f"/tasks/{ids['task_id']}/run"))["run_id"]}

    def table(values):
        return "{" + ", ".join(f'"path.{name}" = {json.dumps(value)}' for name, value in values.items()) + "}"

    (tmp_path / "schemathesis.toml").write_text(
        f"parameters = {table(ids)}\n{WEBEX_IS_OFF}"
        + "".join(f'[[operations]]\ninclude-operation-id = "{name}"\nparameters = {table(own[name])}\n' for name in own)
    )
    examples = pytestconfig.getoption("--fuzz-examples")
    process = await asyncio.create_subprocess_exec(
        *command("schemathesis.cli", "run", f"{fuzzed.urls[0]}/openapi.json", f"--checks={CHECKS}", "--seed=1"),
        f"--phases=examples,fuzzing{',coverage' if examples else ''}",
        f"--max-examples={examples or 4}",
        "--suppress-health-check=all",
        "--continue-on-failure",
        *(f"--header={name}: {value}" for name, value in user.headers.items()),
        cwd=tmp_path,
        env=bare_environment(),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        report, _ = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
    print(report.decode())
    assert process.returncode == 0
