"""What notifications hold, and who gets them. Delivery and its failures are in execution/test_safeguards.py."""

import json
from pathlib import Path

import pytest

from app.kit.ports import free_port
from tests.support.agent import fails, says
from tests.support.deployment import deploy
from tests.support.destinations import open_inboxes
from tests.support.users import GITHUB, MANUAL, task_body
from tests.support.waiting import eventually

CONSOLE = "https://agents.example.com/console"
AGENTS = """
tool_servers:
  github: {url: "NO_AGENT/mcp", acts_as: [Review-Bot]}
agents:
  for-sre: {protocol: a2a, url: "NO_AGENT", allow: ["group:SRE"]}
"""


@pytest.fixture(scope="module")
async def inboxes():
    async with open_inboxes() as opened:
        yield opened


@pytest.fixture(scope="module")
async def service(servers, inboxes, issuer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("notifications")
    (folder / "destinations.json").write_text("{}")
    (folder / "agents.yaml").write_text(AGENTS.replace("NO_AGENT", issuer.url))
    settings = inboxes.settings | {
        "NOTIFY_DESTINATIONS_FILE": str(folder / "destinations.json"),
        "AGENTS_FILE": str(folder / "agents.yaml"),
        "PUBLIC_URL": "https://agents.example.com/",
        "PUBLIC_PORT": str(free_port()),
        "OIDC_ISSUER": issuer.url,
        "OIDC_AUDIENCE": issuer.audience,
        "OIDC_ELIGIBLE_EVERYONE": "true",
    }
    async with deploy(servers, folder, **settings) as deployment:
        yield deployment


@pytest.fixture
def add_webhook(service):
    """Rewrites the operator's file, under the running service."""

    def add(name, **fields):
        pager = json.loads(service.env["NOTIFY_DESTINATIONS"])["pager"]
        Path(service.env["NOTIFY_DESTINATIONS_FILE"]).write_text(json.dumps({name: pager | fields}))

    return add


@pytest.fixture
def sign_in(service, issuer):
    """Shows the service someone's groups, and gives the agents that they may use."""

    async def agents_of(email, *groups):
        token = issuer.token(email=email, sub=service.user(email.partition("@")[0]).subject, groups=list(groups))
        headers = {"Authorization": f"Bearer {token}"}
        reply = await service.http.get(f"http://127.0.0.1:{service.env['PUBLIC_PORT']}/api/v1/agents", headers=headers)
        assert reply.is_success, reply.text
        return [agent["id"] for agent in reply.json()]

    return agents_of


async def told(inboxes, task, count):
    await eventually(lambda: len(inboxes.events_of(task)) >= count)
    return sorted(inboxes.events_of(task), key=lambda event: event["timestamp"])


async def test_every_destination_gets_a_long_answer_and_a_link(owner, inboxes):
    answer = "Safe.\n" * 1000 + "But not today."
    task = await owner.create(
        MANUAL, says(answer), notify={"to": ["pager", "chat", owner.email], "events": ["success"]}
    )
    url = f"{CONSOLE}/runs/{(await task.run())['run_id']}"
    [event] = await told(inboxes, task, 1)
    assert (event["data"]["detail"], event["data"]["url"]) == (answer, url)
    [message] = await eventually(lambda: [each for each in inboxes.slack if task.id in each["text"]])
    assert message["blocks"][1]["text"]["text"] == f"<{url}|Open the run>"
    assert message["blocks"][2]["elements"][0]["elements"] == [{"type": "text", "text": answer}]
    [mail] = await eventually(lambda: [mail for to, mail in inboxes.mail if to == [owner.email]])
    assert mail.get_content().replace("\r\n", "\n").endswith(f"Open the run: {url}\n\n{answer}\n")


async def test_when_holds_back_only_the_successes_for_which_it_is_false(service, owner, inboxes):
    replies = [says('{"news": []}'), fails("no"), says('{"news": ["a"]}'), says('{"news": 1}')]
    notify = {"to": ["pager"], "when": "length(output.news) > `0`"}
    task = await owner.create(MANUAL, *replies, notify=notify, output_schema={"type": "object"})
    for _ in replies:
        await task.run()
    failure, news, unsure = await told(inboxes, task, 3)
    assert (failure["type"], news["data"]["output"], news["data"]["warning"]) == ("run.failed", {"news": ["a"]}, None)
    assert unsure["data"]["warning"].startswith("This was sent because notify.when failed.")
    assert await service.database.autonomous_notifications.count_documents({"task_id": task.id}) == 3


async def test_a_when_is_checked_against_the_schema_at_save(owner):
    schema = {"type": "object", "properties": {"news": {}}}
    body = task_body(notify={"to": ["pager"], "when": "output.new"}, output_schema=schema)
    reply = await owner.request("POST", "/tasks", body)
    assert (reply.status_code, reply.json()["detail"]) == (
        400,
        "notify.when: output has no field new. Did you mean news?",
    )


async def test_a_rejection_is_not_announced_as_a_failure(owner, inboxes):
    playbook = await owner.publish({"prompt": "Deploy.", "approval": True})
    task = await owner.create(playbook=playbook, notify={"to": ["pager"]})
    approval = await owner.approval_of(await task.start())
    [asked] = await told(inboxes, task, 1)
    assert asked["data"]["url"] == f"{CONSOLE}/approvals/{approval['id']}"
    await owner.decide(approval, "reject", comment="Not on a Friday.")
    _, rejected = await told(inboxes, task, 2)
    assert rejected["type"] == "approval.rejected"
    assert rejected["data"]["detail"] == f"Rejected by {owner.email}.\nNot on a Friday."


async def test_approvers_are_told_without_notify(owner, inboxes, add_webhook, sign_in):
    add_webhook("on-call", approvers=["group:on-call"])
    await sign_in("dba@example.com", "dbas")
    await sign_in("lead@example.com", "dbas")
    playbook = await owner.publish({"prompt": "Restart.", "approval": {"message": "Restart the database?"}})
    task = await owner.create(playbook=playbook, approvers=["group:on-call", "group:dbas", "Lead@example.com"])
    url = f"{CONSOLE}/approvals/{(await owner.approval_of(await task.start()))['id']}"

    def mail():
        return [(to[0], each.get_content()) for to, each in inboxes.mail if task.id in each["Subject"]]

    [event] = await told(inboxes, task, 1)
    assert (event["data"]["detail"], event["data"]["url"]) == ("Restart the database?", url)
    await eventually(lambda: len(mail()) >= 2)
    seen = sorted((to, url in text, "Restart the database?" in text) for to, text in mail())
    assert seen == [("dba@example.com", True, False), ("lead@example.com", True, True)]


async def test_a_link_only_destination_gets_no_answer(owner, inboxes, add_webhook):
    add_webhook("everyone", link_only=True)
    notify = {"to": ["everyone"], "events": ["success"]}
    task = await owner.create(MANUAL, says('{"pay": "secret"}'), notify=notify, output_schema={"type": "object"})
    await task.run()
    [event] = await told(inboxes, task, 1)
    assert event["data"]["url"].startswith(CONSOLE)
    assert "secret" not in str(event)


async def test_a_groups_destination_and_agent_are_closed_to_a_member_who_left(
    service, owner, inboxes, add_webhook, sign_in
):
    add_webhook("sre", owners=["group:SRE"])
    assert await sign_in(owner.email, "SRE") == ["for-sre"]
    task = await owner.create(MANUAL, fails("no"), fails("no"), notify={"to": ["sre"]})
    await task.run()
    await told(inboxes, task, 1)
    assert (await (await owner.create(dynamic_agent_id="for-sre")).run())["reason"] == "agent_error"  # it was called

    assert await sign_in(owner.email, "sre") == []
    assert (await (await owner.create(dynamic_agent_id="for-sre")).run())["reason"] == "access_revoked"
    await task.run()
    refused = {"task_id": task.id, "problem": "destination not allowed"}
    await eventually(lambda: service.database.autonomous_notifications.find_one(refused))
    assert (await owner.request("POST", "/tasks", task_body(notify={"to": ["sre"]}))).status_code == 400


async def test_a_faulty_file_is_named_and_not_quoted(service, owner, add_webhook):
    add_webhook("ops", url="hunter2")
    reply = await owner.request("POST", "/tasks", task_body(notify={"to": ["ops"]}))
    add_webhook("ops")
    assert (reply.status_code, "NOTIFY_DESTINATIONS_FILE is faulty" in reply.text) == (503, True)
    assert "hunter2" not in reply.text + (service.folder / "api0.log").read_text()


async def test_the_loop_guard_filters_a_delivery_its_test_and_its_replay(owner):
    task, body = await owner.create(GITHUB), {"sender": {"login": "review-bot[bot]"}}
    assert (reply := await task.deliver(body)).status_code == 200
    [logged] = await eventually(lambda: owner.get(f"{task.path}/deliveries"))
    assert reply.json()["detail"] == f"No run was started. {logged['reason']}"  # which `hook send` prints
    assert (logged["outcome"], logged["reason"][:11]) == ("filtered", "Loop guard:")
    assert (await owner.post(f"{task.path}/test", {"body": body}))["reason"] == logged["reason"]
    replay = f"{task.path}/deliveries/{logged['id']}/replay"
    assert logged["reason"] in (await owner.request("POST", replay)).text
    assert await task.runs() == []

    await task.edit(trigger=GITHUB | {"include_own_actions": True})
    assert (await owner.finished((await owner.post(replay))["run_id"]))["state"] == "success"
