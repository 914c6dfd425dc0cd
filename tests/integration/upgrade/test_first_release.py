"""A database that release 0.1.0 wrote opens whole, and its runs go on. `record.py` made it."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from bson import Timestamp, json_util
from temporalio.service import RPCError

from app.kit.clock import now
from app.runs.models import State
from tests.support.deployment import deploy
from tests.support.events import emit
from tests.support.users import TaskHandle, context_of
from tests.support.waiting import eventually

AGO = timedelta(minutes=5)  # its backoffs, debounces and leases have run out by then, and its other waits have not
TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)")
NOT_STORED = {"next_run"}
ACT = "Act on: The plan."


def moved(value, shift):
    """With every time in it later by `shift`, so that the recording never grows old."""
    match value:
        case dict():
            return {
                name: each + int(shift.total_seconds()) * 10**9 if name == "inserted_ns" else moved(each, shift)
                for name, each in value.items()
            }
        case list():
            return [moved(each, shift) for each in value]
        case datetime():
            return value + shift
        case Timestamp():  # a run's place in its queue, which this server stamps as it will those of new runs
            return Timestamp(0, 0)
        case str() if TIME.fullmatch(value):
            return (datetime.fromisoformat(value) + shift).astimezone(UTC).isoformat()
    return value


def portable(index):
    """MongoDB lists a collation with its defaults and its library's version, which another server may not share."""
    collation = index.get("collation")
    return index | {"collation": {name: collation[name] for name in ("locale", "strength")}} if collation else index


def differences(then, today, where):
    """Today's answer may have more fields, but none fewer."""
    if isinstance(then, dict) and isinstance(today, dict):
        for name in then.keys() - NOT_STORED:
            yield from differences(then[name], today.get(name, "(missing)"), f"{where}.{name}")
    elif isinstance(then, list) and isinstance(today, list) and len(then) == len(today):
        for index, pair in enumerate(zip(then, today, strict=True)):
            yield from differences(*pair, f"{where}[{index}]")
    elif then != today:
        yield f"{where}: {then!r} is now {today!r}"


class Upgraded:
    def __init__(self, service, rows, secret):
        self.service, self.owner, self.secret = service, service.user("owner"), secret
        self.answers = {row["path"]: row["answer"] for row in rows if "path" in row}
        self.changed_by_opening = []

    def task(self, name):
        """The task, and the ids of the runs that it had, oldest first."""
        tasks = (answer for path, answer in self.answers.items() if re.fullmatch("/tasks/[^/]+", path))
        task = TaskHandle(self.owner, next(each for each in tasks if each["name"] == name))
        task.secret = self.secret
        return task, [run["run_id"] for run in reversed(self.answers[f"{task.path}/runs"])]

    async def changes(self, paths):
        today = {path: moved(await self.owner.get(path), timedelta()) for path in paths}
        return [each for path in paths for each in differences(self.answers[path], today[path], path)]


@pytest.fixture(scope="module")
async def upgraded(servers, tmp_path_factory):
    """Temporal is empty, since it holds nothing that cannot be rebuilt."""
    options = json_util.JSONOptions(tz_aware=True, tzinfo=UTC)
    heading, *rows = json_util.loads(Path(__file__).with_name("0.1.0.json").read_text(), json_options=options)
    shift = timedelta(seconds=round((now() - AGO - heading["recorded_at"]).total_seconds()))
    rows = [row if "index" in row else moved(row, shift) for row in rows]
    folder = tmp_path_factory.mktemp("upgraded")
    (folder / "key").write_text(heading["key"])

    async with deploy(servers, folder, apis=0, workers=0, CREDENTIAL_KEY_FILE=str(folder / "key")) as service:
        for row in rows:
            if "document" in row:
                await service.database[row["collection"]].insert_one(row["document"])
            elif "index" in row and row["index"]["name"] != "_id_":
                await service.database.command("createIndexes", row["collection"], indexes=[portable(row["index"])])
        await service.add_api()
        opened = Upgraded(service, rows, heading["secret"])
        opened.changed_by_opening = await opened.changes(opened.answers)
        await service.add_worker()
        await service.reconciled()
        yield opened


def first_lines(task):
    return [call.message.splitlines()[0] for call in task.calls]


def test_the_api_shows_all_that_the_first_release_showed(upgraded):
    runs = [answer for path, answer in upgraded.answers.items() if path.startswith("/runs/")]
    assert {run["state"] for run in runs} == set(State)
    assert upgraded.changed_by_opening == []


@pytest.mark.parametrize("name", ["success", "two-steps", "resumed", "cancelled", "skipped", "interval", "event"])
async def test_a_finished_run_stays_as_it_was(upgraded, name):
    task, run_ids = upgraded.task(name)
    assert await upgraded.changes([f"{task.path}/runs", *(f"/runs/{each}" for each in run_ids)]) == []
    assert task.calls == []
    for run_id in run_ids:
        stream = (await upgraded.owner.request("GET", f"/runs/{run_id}/events")).text
        assert (upgraded.answers[f"/runs/{run_id}"]["response_full"] or "") in stream


@pytest.mark.parametrize("name", ["backoff", "retrying", "running-read-only"])
async def test_a_run_that_is_owed_another_try_gets_one(upgraded, name):
    task, [run_id] = upgraded.task(name)
    run = await upgraded.owner.run_in(run_id, "success")
    assert first_lines(task) == ["Triage this."]
    assert len(run["attempts"]) == (1 if name == "backoff" else 2)


async def test_queued_deliveries_keep_their_order_their_keys_and_their_secret(upgraded):
    task, (first, _) = upgraded.task("queued")
    again = await task.deliver({"n": 1}, delivery="delivery-1")
    assert (again.status_code, again.json()["run_id"]) == (200, first)
    newest = await task.accept({"n": 3})
    await upgraded.owner.post(f"{task.path}/resume")
    await upgraded.owner.run_in(newest, "success")
    assert [context_of(call)["data"] for call in task.calls] == [{"n": 1}, {"n": 2}, {"n": 3}]


async def test_a_burst_becomes_one_run(upgraded):
    task, (older, newer) = upgraded.task("debouncing")
    await upgraded.owner.run_in(newer, "success")
    assert (await upgraded.owner.run_in(older, "skipped"))["superseded_by"] == newer
    assert [context_of(call)["data"] for call in task.calls] == [{"n": 2}]


async def test_a_gate_opens_on_its_own_step(upgraded):
    task, [run_id] = upgraded.task("gate")
    await upgraded.owner.decide(await upgraded.owner.approval_of(run_id), "approve")
    await upgraded.owner.run_in(run_id, "success")
    assert first_lines(task) == [ACT]


@pytest.mark.parametrize("name", ["question", "answered"])
async def test_an_answer_reaches_the_conversation_that_asked(upgraded, name):
    owner, (task, [run_id]) = upgraded.owner, upgraded.task(name)
    if name == "question":
        await owner.decide(await owner.approval_of(run_id), "approve")
    else:
        await owner.post(f"{task.path}/resume")
    run = await owner.run_in(run_id, "success")

    [resume] = [call.body for call in upgraded.service.agent.resumes if call.agent_id == name]
    assert resume["conversation_id"] == upgraded.answers[f"/runs/{run_id}"]["execution_context_id"]
    assert json.loads(resume["resume_data"]) == {"type": "tool_approval", "decision": "approve"}
    assert (task.calls, len(run["attempts"])) == ([], 1)


async def test_a_wait_hears_its_event(upgraded):
    task, [run_id] = upgraded.task("awaiting-event")
    await emit(upgraded.owner, "review.done", {"review": {"id": 7}})
    await upgraded.owner.run_in(run_id, "success")
    assert first_lines(task) == [ACT]


@pytest.mark.parametrize(
    ("name", "state", "said", "repeated"),
    [
        ("failed", "failed", "Half.", ACT),
        ("needs-review", "needs_review", "Working.", "Triage this."),
        ("running", "needs_review", "Working.", ACT),
    ],
)
async def test_a_step_that_may_have_acted_is_repeated_only_on_request(upgraded, name, state, said, repeated):
    task, [run_id] = upgraded.task(name)
    assert said in (await upgraded.owner.run_in(run_id, state))["response_full"]
    assert task.calls == []
    await upgraded.owner.post(f"/runs/{run_id}/resume")
    await upgraded.owner.run_in(run_id, "success")
    assert first_lines(task) == [repeated]


async def test_a_run_that_was_not_yet_finalized_gets_its_fallback_once(upgraded):
    task, [run_id] = upgraded.task("finalizing")
    await task.called()
    await task.run()  # behind the fallback, so the first run has left the queue
    runs = [(run["trigger"], run["state"]) for run in await task.runs()]
    assert runs == [("manual", "failed"), ("fallback", "success"), ("manual", "success")]
    assert first_lines(task) == ["Tell someone.", "Triage this."]
    assert await upgraded.changes([f"/runs/{run_id}"]) == []


@pytest.mark.parametrize("name", ["cron", "interval"])
async def test_a_timed_task_gets_its_schedule_back(upgraded, name):
    task, _ = upgraded.task(name)

    async def described():
        with suppress(RPCError):
            return await task.schedule.describe()

    assert (await eventually(described, "the Schedule")).info.next_action_times
