"""Metrics, diagnostics and traces, and what they must never hold."""

import asyncio
import re
import uuid
from datetime import timedelta

import jwt
import pytest
from fastapi import FastAPI, Request
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from app.kit.clock import now
from app.kit.ports import free_port
from tests.support.agent import (
    DONE,
    SIGNING_KEY,
    breaks,
    content,
    fails,
    frame,
    held,
    responds,
    says,
    streams,
    tool_end,
    tool_start,
)
from tests.support.deployment import ServiceProcess, command, deploy
from tests.support.monitoring import PANEL_QUERIES, RULES, scrape, total
from tests.support.serving import serve
from tests.support.users import GITHUB, MANUAL, task_body
from tests.support.waiting import eventually

MARKER = f"marker{uuid.uuid4().hex}"
HOUR = timedelta(hours=1)


class Collector:
    def __init__(self):
        self.exports = []
        self.app = FastAPI()
        self.app.post("/v1/traces")(self._export)

    async def _export(self, request: Request):
        self.exports.append(ExportTraceServiceRequest.FromString(await request.body()))

    def trace(self, run):
        """The spans of the run's trace, by name."""
        scopes = [scope for export in self.exports for each in export.resource_spans for scope in each.scope_spans]
        trace_id = run["traceparent"].split("-")[1]
        return {span.name: span for scope in scopes for span in scope.spans if span.trace_id.hex() == trace_id}


@pytest.fixture(scope="module")
def collector():
    return Collector()


@pytest.fixture(scope="module")
async def observed(servers, collector, named_agents, tmp_path_factory):
    async with serve(collector.app) as url:
        settings = named_agents.settings | {
            "OTEL_EXPORTER_OTLP_ENDPOINT": url,
            "OTEL_BSP_SCHEDULE_DELAY": "100",
            "LOG_LEVEL": "DEBUG",
            "WEBHOOK_MAX_PENDING_PER_TASK": "5",
            "PUBLIC_PORT": str(free_port()),
            "API_METRICS_PORT": str(free_port()),
            "DYNAMIC_AGENTS_OAUTH2_CLIENT_SECRET": f"{MARKER}-client-secret",
        }
        async with deploy(servers, tmp_path_factory.mktemp("observed"), **settings) as deployment:
            yield deployment


def diagnostics(user):
    return f"/workspaces/{user.email}/automation/diagnostics"


async def backdate(deployment, run_id, field="queued_at"):
    await deployment.database.autonomous_runs.update_one({"_id": run_id}, {"$set": {field: now() - HOUR}})


async def paused_by_failures(owner):
    task = await owner.create(GITHUB, fails("No."), budget={"max_consecutive_failures": 1})
    # Until its hooks are done, the run stays in the queue and counts toward the task's limit.
    finalized = {"_id": await task.accept(), "in_line": False}
    await eventually(lambda: owner.deployment.database.autonomous_runs.find_one(finalized), "the run's hooks")
    assert (await task.read())["paused"]
    return task


async def stuck_tasks(deployment):
    named = [each.labels for each in await scrape(deployment) if each.name == "autonomous_stuck_task_info"]
    return {(labels["cause"], labels["task_id"]) for labels in named}


async def test_one_trace_leads_from_the_sender_to_the_agent(observed, collector):
    owner, trace_id = observed.user(), uuid.uuid4().hex
    task = await owner.create(GITHUB)
    run = await owner.finished(await task.accept(traceparent=f"00-{trace_id}-00000000000000aa-01"))
    await eventually(lambda: len(collector.trace(run)) == 3, "three spans")

    spans = collector.trace(run)
    request, admission, call = (spans[name] for name in ("POST /api/v1/hooks/{task_id}", "admit run", "call agent"))
    assert (admission.parent_span_id, call.parent_span_id) == (request.span_id, admission.span_id)
    assert task.calls[0].headers["traceparent"] == f"00-{trace_id}-{call.span_id.hex()}-01"


async def test_without_tracing_nothing_is_kept_or_passed_on(owner):
    task = await owner.create(GITHUB)
    run = await owner.finished(await task.accept(traceparent=f"00-{uuid.uuid4().hex}-00000000000000aa-01"))
    assert run["traceparent"] is None
    assert "traceparent" not in task.calls[0].headers


async def test_nobodys_text_reaches_logs_metrics_diagnostics_traces_or_histories(observed, collector):
    owner, agent = observed.user(), observed.agent
    token = jwt.encode({"sub": owner.subject}, SIGNING_KEY)
    agent.script_exchanges(responds(200, {"access_token": token, "expires_in": 300}))
    working = [
        tool_start("search", "c1", {"query": MARKER}),
        tool_end("c1", error=MARKER),
        frame("warning", message=MARKER),
    ]
    asking = frame("input_required", type="tool_approval", tool_name="deploy", tool_args={"to": MARKER})
    replies = [streams(*working, content(MARKER), DONE), fails(MARKER, MARKER), breaks(MARKER), streams(asking)]
    task = await owner.create(GITHUB, *replies, says(MARKER), prompt=MARKER, inputs={"note": MARKER})
    run_ids = [await task.accept({"title": MARKER}) for _ in replies]
    await owner.decide(await owner.approval_of(run_ids[-1]), "approve", comment=MARKER)
    runs = [await owner.finished(run_id) for run_id in run_ids]
    agent.script_exchanges(None)
    assert (await task.deliver({"title": MARKER}, secret=MARKER)).status_code == 401
    assert (await owner.request("POST", f"/tasks?q={MARKER}", {"prompt": [MARKER]})).status_code == 422
    assert MARKER in (await owner.request("GET", f"/runs/{runs[0]['run_id']}/report")).text
    await eventually(lambda: all("call agent" in collector.trace(run) for run in runs), "the traces")

    assert [run["state"] for run in runs] == ["success", "failed", "needs_review", "success"]
    assert task.calls[0].headers["Authorization"] == f"Bearer {token}"
    history = await task.workflow.fetch_history()
    outlets = {
        "logs": observed.logs().encode(),
        "metrics": str(await scrape(observed)).encode(),
        "diagnostics": (await owner.request("GET", diagnostics(owner))).raise_for_status().content,
        "traces": b"".join(export.SerializeToString() for export in collector.exports),
        "histories": b"".join(event.SerializeToString() for event in history.events),  # as JSON, payloads are base64
    }
    for name, outlet in outlets.items():
        assert [secret for secret in (MARKER, token, task.secret) if secret.encode() in outlet] == [], name
    for name in ("logs", "traces", "histories"):
        assert runs[0]["run_id"].encode() in outlets[name]
    assert task.id.encode() not in outlets["metrics"]


async def test_counters_follow_what_happens_and_the_alerts_and_dashboard_use_only_what_exists(observed):
    owner = observed.user()
    await paused_by_failures(owner)
    await eventually(lambda: stuck_tasks(observed), "a gauge that names a task")
    before = await scrape(observed)
    tools = [tool_end("c1", result="ok"), tool_end("c2", error="ERROR: down"), frame("warning", message="No MCP")]
    task = await owner.create(GITHUB, streams(*tools, DONE), fails("No."))
    run_ids = [await task.accept({"n": 1}, delivery="first"), await task.accept({"n": 2})]
    await task.deliver({"n": 1}, delivery="first")
    await task.deliver(secret="wrong")
    await owner.finished(run_ids[-1])
    await eventually(lambda: f'"{run_ids[-1]}", "state": "failed"' in observed.logs(), "the worker to note the end")
    after = await scrape(observed)

    def rise(name, **labels):
        return total(after, f"autonomous_{name}_total", **labels) - total(before, f"autonomous_{name}_total", **labels)

    assert [rise("deliveries", outcome=each) for each in ("accepted", "duplicate", "unverified")] == [2, 1, 1]
    assert [rise("runs_finished", state=each) for each in ("success", "failed")] == [1, 1]
    assert [rise("agent_calls", ending=each) for each in ("done", "failed")] == [1, 1]
    assert [rise("tool_calls"), rise("tool_calls", outcome="failed"), rise("agent_warnings")] == [2, 1, 1]

    for query in [*(rule["expr"] for rule in RULES), *PANEL_QUERIES]:
        for name, matchers in re.findall(r"((?:autonomous|temporal)_\w+)(\{.*?\})?", query):
            series = [sample.labels for sample in after if sample.name == name]
            assert series, name
            assert set(re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query)))) <= series[0].keys()
            if name == "autonomous_stuck_task_info":  # it has only the causes that some task has
                series = [sample.labels for sample in after if sample.name == "autonomous_stuck_tasks"]
            for label, values in re.findall(r'(\w+)=~?"([\w|]+)"', matchers):
                assert set(values.split("|")) <= {labels[label] for labels in series}


async def test_metrics_are_not_public(observed):
    assert (await observed.http.get(f"http://127.0.0.1:{observed.env['PUBLIC_PORT']}/metrics")).status_code == 404


async def test_the_metrics_port_serves_metrics_and_believes_no_identity(observed):
    url = f"http://127.0.0.1:{observed.env['API_METRICS_PORT']}"
    assert "autonomous_live_workers" in (await observed.http.get(f"{url}/metrics")).text
    for path in ("/api/v1/tasks", "/health", "/openapi.json"):
        assert (await observed.http.get(url + path, headers=observed.user(admin=True).headers)).status_code == 404


async def test_diagnostics_describe_one_workspace_and_excuse_waits_that_are_not_ours(owner, admin, service, gate):
    await (await owner.create(MANUAL, breaks())).run()
    busy, paused = await owner.create(GITHUB, held(gate)), await owner.create()
    gated = await owner.create(playbook=await owner.publish({"prompt": "Deploy.", "approval": True}))
    await owner.post(f"{paused.path}/pause")
    await busy.accept({"n": 1}, delivery="first")
    await busy.deliver({"n": 1}, delivery="first")
    await busy.called()
    await owner.approval_of(asking := await gated.start())
    await backdate(service, asking, "approvals.0.requested_at")
    for run_id in (await busy.accept({"n": 2}), await gated.start(), await paused.start()):
        await backdate(service, run_id)

    found = await owner.get(diagnostics(owner))
    assert (found["status"], found["concerns"]) == ("degraded", ["needs_review"])
    assert found["dispatch"] == {
        "by_state": {"running": 1, "waiting_approval": 1, "queued": 3},
        "held": 1,
        "oldest_pending_age_seconds": 0,
    }
    assert found["runs"] == {
        "agent_by_state": {"needs_review": 1, "running": 1, "queued": 2},
        "playbook_by_state": {"waiting_approval": 1, "queued": 1},
        "needs_review": 1,
        "active": 6,
    }
    assert found["triggers"]["deliveries_by_outcome"] == {"accepted": 2, "duplicate": 1}
    assert found["approvals"]["pending"] == 1
    assert found["approvals"]["oldest_pending_age_seconds"] >= HOUR.total_seconds()
    assert (len(found["templates"]["items"]), found["reports"]) == (7, {"retained_sources": 6})
    assert (await admin.get(diagnostics(owner).replace("owner-", "OWNER-")))["runs"] == found["runs"]
    assert (await admin.get(diagnostics(admin)))["status"] == "ok"
    assert (await service.user().request("GET", diagnostics(owner))).status_code == 403
    await asyncio.gather(paused.delete(), gated.delete())


async def test_tasks_that_are_paused_by_a_safeguard_full_or_unreadable_are_named(observed):
    owner, neighbour = observed.user(), observed.user()
    stopped, resting = await paused_by_failures(owner), await owner.create()
    await owner.post(f"{resting.path}/pause")
    replies = [await stopped.deliver({"n": number}) for number in range(6)]
    assert [reply.status_code for reply in replies] == [202] * 5 + [429]
    damaged = task_body({"type": "telepathy"}, _id="damaged", owner_id=owner.email.upper())
    await observed.database.autonomous_tasks.insert_one(damaged)

    async def all_named():
        return await stuck_tasks(observed) >= {
            ("failures", stopped.id),
            ("full", stopped.id),
            ("unreadable", "damaged"),
        }

    await eventually(all_named, "the gauges to name them")
    found = await owner.get(diagnostics(owner))
    assert (found["status"], found["concerns"]) == (
        "degraded",
        ["task_paused", "task_full", "needs_replay", "task_unreadable"],
    )
    assert found["tasks"] == {
        "paused_by_safeguard": [stopped.id],
        "full": [stopped.id],
        "needs_replay": [stopped.id],
        "blocked": [],
        "unreadable": ["damaged"],
    }
    assert (await neighbour.get(diagnostics(neighbour)))["status"] == "ok"

    await asyncio.gather(stopped.delete(), owner.call("DELETE", "/tasks/damaged"))
    assert (await owner.get(diagnostics(owner)))["status"] == "ok"


async def test_a_task_that_the_minimum_gap_blocks_is_named_until_it_is_edited(launch):
    service = await launch(workers=0)
    owner, often = service.user(), {"type": "interval", "minutes": 5}
    task, _ = await owner.create(often), await owner.create(often, enabled=False)
    await service.restart(MINIMUM_SCHEDULE_INTERVAL_SECONDS="1800")

    found = await owner.get(diagnostics(owner))
    assert ("task_blocked" in found["concerns"], found["tasks"]["blocked"]) == (True, [task.id])
    assert await stuck_tasks(service) == {("blocked", task.id)}
    await task.edit(trigger={"type": "interval", "hours": 1})
    assert (await owner.get(diagnostics(owner)))["tasks"]["blocked"] == []


async def test_a_delivery_that_found_no_room_is_a_concern_until_it_is_replayed(owner):
    task = await owner.create(GITHUB | {"rate_limit": {"limit": 1, "seconds": 3600}})
    assert [(await task.deliver({"n": number})).status_code for number in range(2)] == [202, 429]
    assert (await owner.get(diagnostics(owner)))["tasks"]["needs_replay"] == [task.id]
    [refused] = await owner.get(f"{task.path}/deliveries", outcome="over_capacity")
    await owner.post(f"{task.path}/deliveries/{refused['id']}/replay")
    assert (await owner.get(diagnostics(owner)))["status"] == "ok"


async def test_the_api_sees_that_the_workers_are_gone_and_what_is_late(observed):
    owner = observed.user()
    just_freed, stuck = await owner.create(), await owner.create()
    await just_freed.run()

    async def gauge(name):
        return total(await scrape(observed), f"autonomous_{name}")

    async def shows(name, expected):
        return expected(await gauge(name))

    await eventually(lambda: shows("live_workers", lambda count: count == 1), "the worker's heartbeat")
    await observed.workers[0].kill()
    try:
        # It was queued long ago, but it became due only when the run before it ended.
        await backdate(observed, await just_freed.start())
        assert 0 < (await owner.get(diagnostics(owner)))["dispatch"]["oldest_pending_age_seconds"] < 3600

        await backdate(observed, await stuck.start())
        await observed.database.autonomous_housekeeping.update_one({"_id": "last pass"}, {"$set": {"at": now() - HOUR}})
        await eventually(lambda: shows("live_workers", lambda count: count == 0), "the heartbeat to stop")
        await eventually(lambda: shows("scheduler_lag_seconds", lambda lag: lag > 3500), "a fresh reading")
        assert await gauge("dispatch_age_seconds") >= 3600
        found = await owner.get(diagnostics(owner))
        assert found["concerns"] == ["no_live_worker", "dispatch_late", "scheduler_late"]
    finally:
        await observed.workers[0].start()


async def test_a_worker_that_waits_for_temporal_is_alive_but_not_ready(observed, tmp_path):
    port = free_port()
    async with serve(FastAPI()) as not_temporal:
        env = observed.env | {"METRICS_PORT": str(port), "TEMPORAL_ADDRESS": not_temporal.removeprefix("http://")}
        async with ServiceProcess("worker", command("worker"), log=tmp_path / "log", env=env, port=port):
            replies = [
                await observed.http.get(f"http://127.0.0.1:{port}/{path}") for path in ("health", "ready", "metrics")
            ]
    assert [reply.status_code for reply in replies] == [200, 503, 200]
