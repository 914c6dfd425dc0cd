"""The jobs of docs/how-to, each with a worker killed in it."""

import json
import re

import pytest
import yaml

from tests.support.agent import says
from tests.support.clock import clear_of
from tests.support.paths import ROOT
from tests.support.scripted import calls_tools, completes, rounds
from tests.support.waiting import eventually
from tests.support.workplace import DIFF, answers

SHOP = {"owner": "example", "repo": "shop"}
READ_LOGS = calls_tools(
    ("kubernetes.kubectl_logs", {"resourceType": "deployment", "name": "checkout", "namespace": "shop"})
)


def skipped(run):
    return [step["name"] for step in run["steps"] if step["skip_reason"]]


async def test_a_review_is_posted_once_though_workers_die_while_it_is_written_and_while_it_is_posted(reader, workplace):
    workplace.replies = {"Review this": answers(verdict="needs changes", comment="No test covers `total`.")}
    workplace.held = {"model", "add_issue_comment"}
    await reader.apply("pull-request-review")
    run_id = await reader.send("pull-request.json", "--event", "pull_request")

    await reader.kill_worker_in("model")
    await reader.kill_worker_in("add_issue_comment")
    assert (await reader.user.run_in(run_id, "needs_review"))["unknown_write"]["tool"] == "github.add_issue_comment"
    await reader.cli("runs", "resume", run_id, "--outcome", "happened")
    await reader.user.run_in(run_id, "success")

    body = "**Automated review: needs changes**\n\nNo test covers `total`.\n"
    assert workplace.made("add_issue_comment") == [SHOP | {"issue_number": 42, "body": body}]
    assert workplace.made("pull_request_read") == [SHOP | {"method": "get_diff", "pullNumber": 42}]
    assert [(DIFF in asked["prompt"], asked["tools"]) for asked in workplace.made("model")] == [(True, [])] * 2


async def test_a_restart_waits_for_approval_and_follows_the_summary(reader, workplace):
    workplace.replies = {"Find the cause": rounds(READ_LOGS, answers(summary="A deadlock.", restart="checkout"))}
    workplace.held = {"kubectl_logs"}
    await reader.apply("alert-triage")
    run_id = await reader.send("alert.json")

    await reader.kill_worker_in("kubectl_logs")
    approval = await reader.user.approval_of(run_id)
    [posted] = workplace.made("slack_post_message")
    assert posted["text"].startswith("*CheckoutStalled* in shop\nA deadlock.\nhttp://")
    assert workplace.made("kubectl_rollout") == []
    assert not any("rollout" in tool or "slack" in tool for tool in workplace.made("model")[0]["tools"])

    await reader.cli("approvals", "approve", approval["id"])
    await reader.user.run_in(run_id, "success")
    restart = {"subCommand": "restart", "resourceType": "deployment", "name": "checkout", "namespace": "shop"}
    assert workplace.made("kubectl_rollout") == [restart]
    assert workplace.made("slack_post_message") == [posted]


async def test_any_other_fix_is_only_a_summary_which_can_mention_nobody_and_whose_refusal_fails_the_run(
    reader, workplace
):
    workplace.replies = {"Find the cause": answers(summary="<!channel>", restart=None)}
    await reader.apply("alert-triage")
    run_id = await reader.send("alert.json")
    await reader.user.run_in(run_id, "failed")
    assert workplace.made("slack_post_message") == []

    workplace.replies = {"Find the cause": answers(summary="A bad release.", restart=None)}
    workplace.slack_reply = {"ok": False, "error": "not_in_channel"}
    for state in ("failed", "success"):
        await reader.cli("runs", "resume", run_id)
        run = await reader.user.run_in(run_id, state)
    assert (skipped(run), run["approvals"]) == (["restart"], [])
    assert [name for name, _ in workplace.calls] == ["model"] * 3 + ["slack_post_message"]


async def test_a_digest_covers_the_time_since_the_last_and_is_silent_when_nothing_is_new(reader, workplace):
    async def night(*titles):
        workplace.merged = [{"title": title} for title in titles]
        return (await reader.cli("tasks", "run", "nightly-digest")).out.strip()

    workplace.replies = {"Round once": completes("**Rounding**"), "Add refunds": completes("**Refunds**")}
    await clear_of("0 2 * * *")  # or its own schedule adds a digest
    await reader.apply("nightly-digest")
    await reader.user.run_in(await night("Round once"), "success")
    quiet = await reader.cli("runs", "follow", await night())
    steps = re.findall(r"^Step \d \((\w+)\), (\w+)", quiet.err, re.M)
    assert steps == [("search", "attempt"), ("digest", "skipped")]
    assert (quiet.out + quiet.err).count("incomplete_results") == 1
    workplace.held = {"model"}
    run_id = await night("Add refunds")
    await reader.kill_worker_in("model", calls=2)
    await reader.user.run_in(run_id, "success")

    await eventually(lambda: "Refunds" in json.dumps(reader.inboxes.slack), "the second digest")
    for message, text in zip(reader.inboxes.slack, ("Rounding", "Refunds"), strict=True):
        assert json.dumps({"type": "text", "text": text, "style": {"bold": True}}) in json.dumps(message)
    queries = [search["query"] for search in workplace.made("search_pull_requests")]
    began, ended = zip(
        *(each.removeprefix("repo:example/shop is:merged merged:").split("..") for each in queries), strict=True
    )
    assert began == ("*", *ended[:2])
    assert "2" < ended[0] <= ended[1] <= ended[2]


async def test_twenty_repositories_are_read_at_once_and_merged_in_order(reader, workplace):
    [task] = yaml.safe_load((ROOT / "examples/ticket-triage.yaml").read_bytes())["tasks"]
    findings = [
        {"repository": each, "status": "affected", "evidence": "5.3"} for each in task["inputs"]["repositories"]
    ]
    workplace.replies = {
        "Classify": answers(kind="vulnerability", summary="PyYAML before 5.4"),
        "Merge": answers(reply="All are affected."),
    }
    for finding in findings:
        owner, repo = finding["repository"].split("/")
        read = calls_tools(("github.get_file_contents", {"owner": owner, "repo": repo}))
        workplace.replies[f"files of {owner}/{repo},"] = rounds(read, answers(**finding))
    workplace.held = {"get_file_contents"}
    await reader.apply("ticket-triage")
    run_id = await reader.send("issue.json", "--event", "issues")

    await reader.kill_worker_in("get_file_contents", calls=20)  # none has been answered, so all are under way
    assert skipped(await reader.user.run_in(run_id, "success")) == ["bug", "question"]
    assert json.dumps(findings) in workplace.made("model")[-1]["prompt"]
    body = "**Automated triage: vulnerability**\n\nAll are affected.\n"
    assert workplace.made("add_issue_comment") == [SHOP | {"issue_number": 7, "body": body}]


@pytest.mark.parametrize(("kind", "tool"), [("bug", "search_issues"), ("question", "get_file_contents")])
async def test_each_other_kind_of_ticket_takes_its_own_step(reader, workplace, kind, tool):
    workplace.replies = {"Classify": answers(kind=kind, summary="The total"), "The total": answers(reply="See #3.")}
    await reader.apply("ticket-triage")
    run = await reader.user.run_in(await reader.send("issue.json", "--event", "issues"), "success")

    assert {"bug", "question", "audit", "merge"} - set(skipped(run)) == {kind}
    [offered] = workplace.made("model")[-1]["tools"]
    assert offered.endswith(tool)
    assert [each["body"] for each in workplace.made("add_issue_comment")] == [
        f"**Automated triage: {kind}**\n\nSee #3.\n"
    ]


async def test_the_examples_that_need_no_tools_send_the_agent_all_that_they_ask_about(reader):
    reader.service.agent.script("demo", says("Done."))
    await reader.apply("issue-summary")
    await reader.user.run_in(await reader.send("issue.json", "--event", "issues"), "success")

    playbook = await reader.user.publish(**json.loads((ROOT / "examples/release-playbook.json").read_bytes()))
    task = await reader.user.create(dynamic_agent_id="demo", playbook=playbook, inputs={"product": "Shop"})
    run_id = await task.start({"inputs": {"changes": "Round the total once"}})
    await reader.user.decide(await reader.user.approval_of(run_id), "approve")
    await reader.user.run_in(run_id, "success")
    summary, draft, _ = task.calls
    assert "PyYAML" in summary.message
    assert "Round the total once" in draft.message
