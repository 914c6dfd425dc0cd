"""Steps that are done for each item of a list."""

import asyncio
import json
import uuid
from pathlib import Path
from time import monotonic

import pytest

from app.definitions.tasks.store import RECENT_SECONDS
from app.execution.limits.slot_pool import TURN_SECONDS
from tests.support.agent import at_capacity, breaks, fails, frame, held, says, streams
from tests.support.deployment import deploy
from tests.support.items import counts_of, items_of, start_over
from tests.support.scripted import calls_tools, completes
from tests.support.waiting import eventually

NOTE_TAKER = {"dynamic_agent_id": "note-taker"}
VERDICT = {"type": "object", "required": ["verdict"], "properties": {"verdict": {"type": "string"}}}


@pytest.fixture(scope="module")
async def service(servers, agents, tmp_path_factory):
    folder, file = tmp_path_factory.mktemp("for-each"), Path(agents.settings["AGENTS_FILE"])
    await asyncio.to_thread(lambda: file.write_text(f"{file.read_text()}    price: {{input: 1000, output: 10000}}\n"))
    async with deploy(servers, folder, workers=2, LOG_LEVEL="DEBUG", **agents.settings) as running:
        yield running


def calling(model, tool, **fields):
    name, arguments = model.call(tool, "{{ item }}")
    return {"tool": name, "arguments": arguments} | NOTE_TAKER | fields


def texts(model):
    return [call.arguments["text"].removesuffix(f" {model.mark}") for call in model.received]


async def test_twenty_items_run_at_once_and_the_next_step_gets_their_results_in_order(service, owner):
    gates = [asyncio.Event() for _ in range(20)]
    repos = [{"name": uuid.uuid4().hex} for _ in gates]
    replies = [held(gate, says(json.dumps({"verdict": f"call {n}"})), None) for n, gate in enumerate(gates)]
    each = {"name": "each", "prompt": "{{ item.name }}", "max_parallel": 20, "output_schema": VERDICT}
    merge = "{{ steps.each.output[*].verdict }}"
    task, run_id = await start_over(owner, repos, each, merge, replies=[*replies, says("Merged.")])
    await task.called(20)
    assert await counts_of(owner, run_id) == {"running": 20}
    for gate in reversed(gates):
        gate.set()
    run = await owner.run_in(run_id, "success")

    *calls, merging = task.calls
    arrival = [call.message.partition("\n")[0] for call in calls]
    verdicts = [f"call {arrival.index(repo['name'])}" for repo in repos]
    assert run["output"] == run["steps"][0]["output"] == [{"verdict": each} for each in verdicts]
    assert merging.message.startswith(f"{json.dumps(verdicts)}\n\nContext:")
    assert not any("Context:" in call.message for call in calls)
    assert len({call.body["conversation_id"] for call in task.calls}) == 21
    assert [(each["value"], each["output"]["verdict"]) for each in await items_of(owner, run_id)] == [
        *zip(repos, verdicts, strict=True)
    ]
    assert repos[0]["name"] not in service.logs() + (await task.workflow.fetch_history()).to_json()

    await task.delete()
    await eventually(lambda: none_left(service, task), "the items to be deleted")


async def none_left(service, task):
    return not await service.database.autonomous_items.count_documents({"task_id": task.id})


async def test_items_share_their_owners_limit_with_other_runs(service, owner):
    gate, tasks, runs = asyncio.Event(), [], []
    for _ in range(2):
        step = {"prompt": "{{ item }}", "max_parallel": 15}
        task, run_id = await start_over(owner, list(range(25)), step, replies=[held(gate)])
        tasks.append(task)
        runs.append(run_id)
    await eventually(lambda: sum(len(task.calls) for task in tasks) >= 20, "every slot to be in use")
    tasks.append(plain := await owner.create())
    runs.append(await plain.start())
    gate.set()
    for run_id in runs:
        await owner.run_in(run_id, "success")
    assert service.agent.peak(task.agent_id for task in tasks) == 20
    assert all(service.agent.peak([task.agent_id]) <= 15 for task in tasks)
    assert [sorted(int(call.message) for call in task.calls) for task in tasks[:2]] == [list(range(25))] * 2


async def test_a_long_list_lets_another_run_have_a_turn(owner):
    first, others, rest = asyncio.Event(), asyncio.Event(), asyncio.Event()
    step, replies = {"prompt": "{{ item }}", "max_parallel": 20}, [held(first), *[held(others)] * 19, held(rest)]
    task, run_id = await start_over(owner, list(range(45)), step, replies=replies)
    await task.called(20)
    turn_ends, other_task = monotonic() + TURN_SECONDS, await owner.create()
    waiting, demand = await other_task.start(), {"wants.lane": other_task.id}
    await eventually(lambda: owner.deployment.database.autonomous_slot_demand.find_one(demand), "the run to wait")
    await eventually(lambda: monotonic() > turn_ends)
    first.set()
    await owner.run_in(waiting, "success")
    others.set()
    await task.called(40)
    rest.set()
    await owner.run_in(run_id, "success")


async def test_an_item_fails_alone_and_a_resumption_repeats_only_that_one(owner):
    replies = [says("A"), at_capacity(), says("B"), fails("No such repository."), says("D"), says("C")]
    task, run_id = await start_over(owner, list("abcd"), {"prompt": "{{ item }}"}, replies=replies)
    run = await owner.run_in(run_id, "failed")
    assert (run["reason"], run["error"].startswith("Item 3 of 4: ")) == ("agent_error", True)
    assert "No such repository." in run["error"]
    assert [each["index"] for each in await items_of(owner, run_id, state="failed")] == [2]

    await owner.post(f"/runs/{run_id}/resume")
    run = await owner.run_in(run_id, "success")
    assert [call.message for call in task.calls] == list("abbcdc")
    assert run["steps"][0]["output"] == json.loads(run["response_full"]) == list("ABCD")
    assert [len(each["attempts"]) for each in await items_of(owner, run_id)] == [1, 1, 2, 1]


async def test_an_item_that_may_have_acted_waits_for_review_and_keeps_its_place(owner):
    task, run_id = await start_over(owner, list("ab"), {"prompt": "{{ item }}"}, replies=[breaks(), says("Done.")])
    await owner.run_in(run_id, "needs_review")
    assert await counts_of(owner, run_id) == {"needs_review": 1, "queued": 1}
    assert (await items_of(owner, run_id))[0]["result"] == "Working. "
    await owner.post(f"/runs/{run_id}/resume")
    await owner.run_in(run_id, "success")
    assert [call.message for call in task.calls] == list("aab")


async def test_a_person_is_asked_about_each_unknown_write_in_turn(owner, model):
    step = calling(model, "add_note", max_parallel=3)
    _, run_id = await start_over(owner, ["lose 1", "two", "lose 3", "four"], step)
    run = await owner.run_in(run_id, "needs_review")
    assert await counts_of(owner, run_id) == {"needs_review": 2, "success": 2}
    for index, outcome, state in ((0, "happened", "needs_review"), (2, "did_not_happen", "success")):
        assert (run["unknown_write"]["item"], f"lose {index + 1}" in run["unknown_write"]["arguments"]) == (index, True)
        await owner.post(f"/runs/{run_id}/resume", {"outcome": outcome})
        run = await owner.run_in(run_id, state)
    transcript = (await owner.get(f"/runs/{run_id}/steps/0/items/2"))["transcript"]
    assert [each["failed"] for each in transcript if each["kind"] == "tool_end"] == [True, False]
    assert sorted(texts(model)) == ["four", "lose 1", "lose 3", "lose 3", "two"]
    assert [(each["item"], each["state"]) for each in await owner.get(f"/runs/{run_id}/calls")] == [
        (index, "done") for index in range(4)
    ]


@pytest.mark.parametrize(("tool", "gate"), [("delete_note", None), ("add_note", {"message": "Add {{ item }}?"})])
async def test_a_decision_holds_for_one_item(owner, model, tool, gate):
    _, run_id = await start_over(owner, list("abc"), calling(model, tool, approval=gate, max_parallel=2))
    for index, decision in enumerate(("approve", "reject", "approve")):
        approval = await owner.approval_of(run_id)
        shown = await owner.get(f"/approvals/{approval['id']}")
        assert (shown["item"], shown["message"].startswith(f"Item {index + 1} of 3: ")) == (index, True)
        assert f"{'abc'[index]} {model.mark}" in (shown["prompt"] or shown["question"]["tools"][0]["arguments"])
        await owner.decide(approval, decision)
    run = await owner.run_in(run_id, "failed")
    assert (run["reason"], run["error"]) == ("approval_rejected", f"Item 2 of 3: Rejected by {owner.email}.")
    assert texts(model) == ["a", "c"]

    await owner.post(f"/runs/{run_id}/resume")
    await owner.decide(await owner.approval_of(run_id), "approve")
    await owner.run_in(run_id, "success")
    assert texts(model) == ["a", "c", "b"]


async def test_one_gate_covers_the_items_that_meet_the_condition_and_shows_them(owner, model):
    step = calling(model, "get_note", approval=True, when="item != 'skipped'")
    _, run_id = await start_over(owner, ["first", "skipped", "third"], step)
    approval = await owner.approval_of(run_id)
    assert (await owner.get(f"/approvals/{approval['id']}"))["prompt"].endswith('\n1. "first"\n3. "third"')
    await owner.decide(approval, "approve")
    run = await owner.run_in(run_id, "success")
    assert [each is None for each in run["steps"][0]["output"]] == [False, True, False]
    assert texts(model) == ["first", "third"]
    assert (await items_of(owner, run_id))[1]["error"].endswith('gave false; item is "skipped".')


async def test_each_item_has_a_loop_of_its_own_with_a_model(owner, model):
    model.plays(calls_tools(model.call("add_note")), completes("No JSON."), completes('{"verdict": "fine"}'))
    step = {"prompt": f"{{{{ item }}}} {model.mark}", "max_parallel": 3, "output_schema": VERDICT} | NOTE_TAKER
    _, run_id = await start_over(owner, list("abc"), step)
    run = await owner.run_in(run_id, "success")
    assert (run["output"], run["usage"]["calls"]) == ([{"verdict": "fine"}] * 3, 9)
    assert len({call.key for call in model.received}) == 3
    calls = await owner.get(f"/runs/{run_id}/calls")
    assert [(each["item"], each["kind"]) for each in calls] == [
        (index, kind) for index in range(3) for kind in ("model", "tool", "model", "model")
    ]
    assert "notes.add_note" in str((await owner.get(f"/runs/{run_id}/steps/0/items/1"))["transcript"])


async def test_a_runs_cost_cap_counts_all_of_its_items(owner, model):
    model.plays(completes("Done.", tokens=(100, 10)))  # 20 cents
    step = {"prompt": f"{{{{ item }}}} {model.mark}"} | NOTE_TAKER
    task, run_id = await start_over(owner, list("abcde"), step, budget={"max_cost_per_run": 0.5})
    run = await owner.run_in(run_id, "failed")
    assert (run["reason"], run["usage"]["cost"]) == ("over_budget", 0.6)
    assert await counts_of(owner, run_id) == {"success": 3, "failed": 1, "queued": 1}

    await task.edit(budget={"max_cost_per_run": 5})
    await owner.post(f"/runs/{run_id}/resume")
    assert ((await owner.run_in(run_id, "success"))["usage"]["cost"], len(model.requests)) == (1, 5)


async def test_an_agents_question_is_answered_in_its_items_conversation(service, owner):
    asks = streams(frame("input_required", interrupt_id="i", type="tool_approval", tool_name="merge"))
    step = {"prompt": "{{ item }}"}
    task, run_id = await start_over(owner, list("abc"), step, replies=[says("A"), asks, says("B"), asks])
    await owner.decide(await owner.approval_of(run_id), "approve")
    assert (await owner.approval_of(run_id))["item"] == 2
    await owner.post(f"/runs/{run_id}/cancel")

    _, second, third = (call.body["conversation_id"] for call in task.calls)
    assert [call.body["conversation_id"] for call in service.agent.resumes if call.agent_id == task.agent_id] == [
        second
    ]
    await eventually(lambda: third in str(service.agent.cancels), "the waiting agent to be told")


async def test_disabling_the_task_begins_no_more_items(owner):
    gate = asyncio.Event()
    task, run_id = await start_over(owner, list(range(50)), {"prompt": "{{ item }}"}, replies=[held(gate)])
    await task.called()
    await task.edit(enabled=False)
    known_everywhere = monotonic() + RECENT_SECONDS
    await eventually(lambda: monotonic() > known_everywhere)
    gate.set()
    assert ((await owner.run_in(run_id, "failed"))["reason"], len(task.calls)) == ("task_disabled", 1)
    await owner.post(f"/runs/{run_id}/resume")
    await owner.run_in(run_id, "success")
    assert [int(call.message) for call in task.calls] == list(range(50))


async def test_cancelling_stops_the_items_under_way_and_begins_no_more(service, owner):
    step = {"prompt": "{{ item }}", "max_parallel": 2}
    task, run_id = await start_over(owner, list("abcde"), step, replies=[says("A"), held(asyncio.Event())])
    await task.called(3)
    await owner.post(f"/runs/{run_id}/cancel")
    await owner.run_in(run_id, "cancelled")
    assert await counts_of(owner, run_id) == {"success": 1, "cancelled": 2, "queued": 2}
    stopped = {each["conversation_id"] for each in service.agent.cancels}
    assert [call.body["conversation_id"] in stopped for call in task.calls] == [False, True, True]


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        (None, "gave no list, since payload.items is missing or null."),
        ("abc", 'gave "abc", which is not a list.'),
        ([1, None], "gave a list in which item 2 of 2 is missing or null."),
        ([0] * 1001, "gave 1001 items, and the limit is 1000."),
    ],
)
async def test_a_bad_list_fails_the_step_before_any_item_begins(owner, items, cause):
    task, run_id = await start_over(owner, items, {"prompt": "{{ item }}", "approval": True})
    assert ((await owner.run_in(run_id, "failed"))["error"], task.calls) == (f"Step 'step 1': for_each {cause}", [])


async def test_an_empty_list_succeeds_and_asks_nobody(owner):
    task, run_id = await start_over(owner, [], {"prompt": "{{ item }}", "approval": True, "output_schema": VERDICT})
    assert ((await owner.run_in(run_id, "success"))["output"], task.calls) == ([], [])


@pytest.mark.parametrize(
    ("schema", "cause"),
    [(VERDICT, "outputs are over 128 KiB together"), (None, "the result of 'each' is over 128 KiB")],
)
async def test_results_that_are_too_large_together_are_each_kept(owner, schema, cause):
    answer, step = json.dumps({"verdict": "x" * 70_000}), {"name": "each", "prompt": "Go.", "output_schema": schema}
    _, run_id = await start_over(owner, [1, 2], step, "{{ steps.each.output }}", replies=[says(answer)])
    assert cause in (await owner.run_in(run_id, "failed"))["error"]
    assert [each["result"] for each in await items_of(owner, run_id)] == [answer] * 2


async def test_a_step_that_reads_an_items_cut_result_fails(owner):
    step = {"name": "each", "tool": "notes.get_bytes", "arguments": {"size": "{{ item }}"}} | NOTE_TAKER
    task, run_id = await start_over(owner, [110_000, 1], step, "{{ steps.each.output }}")
    assert ("cannot be quoted whole" in (await owner.run_in(run_id, "failed"))["error"], task.calls) == (True, [])


async def test_a_run_that_is_cancelled_while_it_waits_names_an_item_that_may_have_acted(owner):
    step = {"prompt": "{{ item }}", "max_parallel": 2, "approval": {"message": "{{ item }}?"}}
    _, run_id = await start_over(owner, list("ab"), step, replies=[breaks()])
    await owner.decide(await owner.approval_of(run_id), "approve")
    assert (await owner.approval_of(run_id))["item"] == 1
    assert "The outcome of item 1 is unknown" in (await owner.post(f"/runs/{run_id}/cancel"))["error"]


async def test_a_list_is_applied_and_exported_as_it_was_written(owner):
    steps = [{"name": "each", "prompt": "{{ item }}", "for_each": "payload.items", "max_parallel": 5}]
    await owner.post("/apply", {"playbooks": [{"key": "plan", "name": "Plan", "steps": steps}]})
    assert (await owner.get("/export"))["playbooks"][0]["steps"] == steps
