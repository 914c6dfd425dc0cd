"""The `autonomous` command, against the shared service through an API that takes bearer tokens."""

import asyncio
import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest

from app.cli.client import ApiError, Client
from app.kit.ports import free_port
from tests.support.agent import breaks, fails, held, says
from tests.support.deployment import ServiceProcess, command
from tests.support.issuer import StandInIssuer
from tests.support.paths import ROOT
from tests.support.terminal import Terminal
from tests.support.users import MANUAL, task_body
from tests.support.waiting import eventually

FILES = Path(__file__).with_name("files")
CREATE = ("tasks", "create", "Hook", "--agent", "a", "--prompt", "Go.")
PLANNED = """
playbooks:
  - key: plan
    name: Plan
    inputs: {depth: {default: 2}}
    steps:
      - {name: look, prompt: Look.}
      - name: act
        prompt: Go.
tasks:
  - key: planned
    name: Planned
    agent: demo
    playbook: plan
    inputs:
      depth: 1
    trigger:
      type: interval
      minutes: 30
"""
ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b1m\r\u202e[bold]"


def one_agent(folder, url):
    (folder / "agents.yaml").write_text(f'agents: {{ours: {{protocol: a2a, url: "{url}", allow: everyone}}}}')
    return {"AGENTS_FILE": str(folder / "agents.yaml")}


@pytest.fixture(scope="module")
async def front(service, named_agents, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    async with StandInIssuer().serving() as issuer:
        port = free_port()
        signing_in = {"OIDC_ISSUER": issuer.url, "OIDC_AUDIENCE": issuer.audience, "OIDC_ADMIN_GROUPS": "admins"}
        signing_in["OIDC_ELIGIBLE_EVERYONE"] = "true"
        env = (
            service.env
            | signing_in
            | {"AUTH_MODE": "oidc", "PORT": str(port)}
            | one_agent(folder, named_agents.a2a.url)
        )
        async with ServiceProcess("api", command("api"), log=folder / "api.log", env=env, port=port):
            yield f"http://127.0.0.1:{port}", issuer


@pytest.fixture
def cli(front, owner, tmp_path):
    url, issuer = front
    return Terminal(tmp_path, AUTONOMOUS_URL=url, AUTONOMOUS_TOKEN=issuer.token(email=owner.email, sub=owner.subject))


async def test_a_folder_applies_once_and_its_tasks_work(cli, owner, service):
    service.agent.script("demo", says("All is well."))
    first = await cli("apply", "-f", FILES, "--show-secrets")
    assert first.out.endswith("6 created, 0 updated, 0 unchanged.\n")
    assert "  Schedule: At 02:00 every day (" in first.out
    secret = re.findall(r"Secret: (\S+)", first.out)[-1]

    send = ("hook", "send", "pull-request-reviewer", ROOT / "examples/deliveries/pull-request.json")
    again, exported, report, review, filtered, _, waiting = await asyncio.gather(
        cli("apply", "--check", "-f", *FILES.glob("*.yaml")),
        cli("export"),
        cli("tasks", "run", "Nightly report", "--wait"),
        cli(*send, "--event", "pull_request", "--follow", AUTONOMOUS_WEBHOOK_SECRET=secret),
        cli(*send, "--secret-file", "-", stdin=f"{secret}\n", exits=1),
        cli(*send, AUTONOMOUS_WEBHOOK_SECRET="wrong", exits=4),
        cli("tasks", "run", "weekly-update", "--input", "repository=example/other"),
    )
    assert again.out == (await cli("apply", "-f", "-", stdin=exported.out)).out == "No changes: 6 up to date.\n"
    assert report.out == review.out == "All is well.\n"
    assert "Is --event missing?" in filtered.out

    approval = await owner.approval_of(run_id := waiting.out.strip())
    assert "in example/other" in (await cli("approvals", "show", approval["id"])).out
    await cli("approvals", "approve", approval["id"])
    assert (await owner.finished(run_id))["state"] == "success"


async def test_apply_shows_a_diff_and_places_the_servers_refusal_on_its_line(cli, owner, tmp_path):
    text = (FILES / "nightly-report.yaml").read_text()
    await cli("apply", "-f", "-", stdin=text)
    (tmp_path / "bad.yaml").write_text(text.replace("0 2 *", "0 25 *"))
    changed, refused = await asyncio.gather(
        cli("apply", "--check", "-f", "-", stdin=text.replace("0 2 *", "0 3 *"), exits=1),
        cli("apply", "-f", FILES / "failed-build.yaml", "-f", "bad.yaml", exits=2),
    )
    assert "  -   schedule: 0 2 * * *\n  +   schedule: 0 3 * * *\n" in changed.out
    line = text.splitlines().index("      schedule: 0 2 * * *") + 1
    assert refused.err.startswith(f"bad.yaml:{line}: tasks[0].trigger.schedule: ")
    assert [task["trigger"]["schedule"] for task in await owner.get("/tasks")] == ["0 2 * * *"]


@pytest.mark.parametrize(
    ("right", "wrong", "field"),
    [
        ("prompt: Go.", "prompt: '{{ inputs.absent }}'", "playbooks[0].steps[1].prompt"),
        ("minutes: 30", "minutes: soon", "tasks[0].trigger.minutes"),
        ("type: interval", "type: hourly", "tasks[0].trigger.type"),
        ("depth: 1", "width: 1", "tasks[0].inputs.width"),
        ("playbook: plan", "playbook: absent", "tasks[0].playbook"),
        ("agent: demo", "agent: no agent", "tasks[0].agent"),
    ],
)
async def test_each_kind_of_refusal_names_its_file_line_and_field(cli, tmp_path, right, wrong, field):
    text = PLANNED.replace(right, wrong)
    (tmp_path / "bad.yaml").write_text(text)
    refused = await cli("apply", "-f", FILES / "dependency-update.yaml", "-f", "bad.yaml", exits=2)
    line = text[: text.index(wrong)].count("\n") + 1
    assert refused.err.startswith(f"bad.yaml:{line}: {field}: ")


async def test_the_exit_code_says_what_went_wrong(cli, owner):
    failing, unsure = await owner.create(MANUAL, fails("No.")), await owner.create(MANUAL, breaks())
    failed, _, ambiguous, *_ = await asyncio.gather(
        cli("tasks", "run", failing.id, "--wait", "--json", exits=1),
        cli("tasks", "run", unsure.id, "--follow", exits=6),
        cli("tasks", "delete", "Triage", "--yes", exits=2),
        cli("tasks", "delete", failing.id, exits=2),
        cli("runs", "show", "absent", exits=3),
        cli("runs", "list", AUTONOMOUS_TOKEN="wrong", exits=4),
    )
    assert failed.json["state"] == "failed"
    assert failing.id in ambiguous.err
    assert len(await owner.get("/tasks")) == 2


async def test_no_text_reaches_the_terminal_as_an_escape(cli, owner):
    task = await owner.create(MANUAL, says(ESCAPES), name=ESCAPES, prompt=ESCAPES)
    run_id = (await task.run())["run_id"]
    commands = [
        ("tasks", "list"),
        ("tasks", "show", task.id),
        ("export",),
        ("runs", "list"),
        ("runs", "list", "--json"),
    ]
    commands += [("runs", verb, run_id) for verb in ("show", "follow", "report")]
    for result in await asyncio.gather(*(cli(*each) for each in commands)):
        assert "[bold]" in result.out
        assert set(result.out + result.err).isdisjoint("\x1b\x07\x9b\r\u202e")


async def test_leaving_a_run_is_quiet_and_does_not_stop_it(cli, owner, gate):
    task = await owner.create(MANUAL, held(gate))
    run_id = await task.start()
    interrupted, piped = await cli.start("runs", "follow", run_id), await cli.start("runs", "follow", run_id, "--json")
    await cli("runs", "follow", run_id, "--timeout", 1, exits=7)
    await interrupted.stdout.readuntil(b"Working.")
    interrupted.send_signal(signal.SIGINT)
    assert (await interrupted.communicate())[1].decode().endswith(f"autonomous runs follow {run_id}\n")
    assert interrupted.returncode == 130

    assert "event" in json.loads(await piped.stdout.readline())
    piped._transport.get_pipe_transport(1).close()
    gate.set()
    assert (await piped.wait(), await piped.stderr.read()) == (141, b"")
    assert (await owner.finished(run_id))["state"] == "success"


async def test_a_webhook_task_is_managed_from_creation_to_deletion(cli, owner):
    created = await cli(*CREATE, "--webhook", "standard", "--json", "--show-secrets")
    secret = (await cli("tasks", "rotate-secret", "hook", "--overlap", 0)).out.strip()
    sent = await cli("hook", "send", "hook", "-", "--json", stdin="{}", AUTONOMOUS_WEBHOOK_SECRET=secret)
    assert created.json["webhook_setup"]["secret"] not in (secret, None)

    [delivery] = (await cli("deliveries", "list", "hook", "--json")).json
    [replayed] = (await cli("deliveries", "replay", "hook", delivery["id"], "--json")).json
    assert replayed["run_id"] != sent.json["run_id"] == delivery["run_id"]
    assert (await cli("tasks", "disable", "hook")).out.endswith("is disabled.\n")
    assert "The task is disabled." in (await cli("tasks", "test", "hook", exits=1)).out
    await cli("tasks", "delete", "hook", "--yes")
    assert await owner.get("/tasks") == []


async def test_a_new_secret_is_printed_unasked_only_to_a_person(cli):
    def manifest(key):
        return json.dumps({"tasks": [task_body({"type": "webhook", "provider": "standard"}, key=key)]})

    create = (*CREATE, "--webhook", "standard")
    watched, in_ci, *piped = await asyncio.gather(
        on_a_terminal(cli, *create),
        on_a_terminal(cli, *create, CI="true"),
        cli(*create),
        cli(*create, "--json"),
        cli("apply", "-f", "-", stdin=manifest("text")),
        cli("apply", "-f", "-", "--json", stdin=manifest("json")),
    )
    assert "Secret: whsec_" in watched
    for shown in (in_ci, *(result.out + result.err for result in piped)):
        assert "whsec_" not in shown
        assert "autonomous tasks rotate-secret" in shown


async def on_a_terminal(cli, *arguments, typed="", exits=0, **env):
    screen, terminal = os.openpty()
    os.write(screen, typed.encode())
    program = Path(sys.executable).with_name("autonomous")
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    process = await asyncio.create_subprocess_exec(program, *arguments, env=cli.env | env, **streams)
    assert await process.wait() == exits
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        return shown.read(4096).decode()


async def test_a_new_tasks_schedule_is_said_in_words(cli):
    cron, interval = await asyncio.gather(cli(*CREATE, "--cron", "0 0 7 ? * 1-5"), cli(*CREATE, "--every", "90m"))
    assert cron.out.endswith("  Schedule: At 07:00 on Monday through Thursday and Sunday (UTC)\n")
    assert interval.out.endswith("  Schedule: Every 1 hour 30 minutes\n")


async def test_disabling_a_task_does_not_undo_an_edit_made_meanwhile(cli, owner):
    task = await owner.create(MANUAL)
    client = Client(cli.env["AUTONOMOUS_URL"], cli.env["AUTONOMOUS_TOKEN"])
    read, unchanged = await asyncio.to_thread(client.get_to_change, task.path)
    await task.edit(prompt="Newer.")
    with pytest.raises(ApiError) as refusal:
        await asyncio.to_thread(client.call, "PUT", task.path, read | {"enabled": False}, unchanged)
    assert (refusal.value.status, (await task.read())["prompt"]) == (412, "Newer.")


async def test_a_template_becomes_a_playbook(cli):
    await cli("templates", "clone", "incident-report", "--agent", "writer", "--name", "Ours")
    published, shown = await asyncio.gather(cli("playbooks", "publish", "ours"), cli("playbooks", "show", "ours"))
    assert published.out.endswith("is at version 1.\n")
    assert "agent writer" in shown.out


async def test_publishing_asks_a_person_before_it_breaks_a_task_and_only_warns_a_script(cli, owner):
    await cli("apply", "-f", "-", stdin=PLANNED)
    [playbook], [task] = await owner.get("/playbooks"), await owner.get("/tasks")
    path = f"/playbooks/{playbook['id']}"
    (await owner.request("PUT", path, playbook | {"inputs": {}})).raise_for_status()

    asked = await on_a_terminal(cli, "playbooks", "publish", "plan", typed="n\n", exits=1)
    assert f"This breaks the task {task['id']}" in asked
    assert (await owner.get(path))["latest_version"] == 1
    published = await cli("playbooks", "publish", "plan")
    assert published.out.endswith("is at version 2.\n")
    assert f"This breaks the task {task['id']}" in published.err


async def test_a_command_repeated_with_its_idempotency_key_acts_once(cli, owner):
    for _ in range(2):
        await cli(*CREATE, "--idempotency-key", "create-1")
    first, again = [await cli("tasks", "run", "hook", "--idempotency-key", "run-1") for _ in range(2)]
    assert first.out == again.out
    assert (len(await owner.get("/tasks")), len(await owner.get("/runs"))) == (1, 1)


async def test_a_paused_task_is_shown_with_the_reason_and_its_next_trial(cli, owner):
    task = await owner.create(MANUAL, fails("No."), budget={"max_consecutive_failures": 1})
    await task.run()

    async def pause():
        return (await task.read())["paused"]

    reason = (await eventually(pause))["reason"]
    shown = (await cli("tasks", "show", task.id)).out
    assert reason in shown
    assert re.search(r"^Next trial +\d{4}-", shown, re.M)


async def test_doctor_asks_the_server_for_an_admin(cli, front, owner):
    assert (await owner.request("GET", "/doctor")).status_code == 403
    result = await cli("doctor", "--json", AUTONOMOUS_TOKEN=front[1].token(groups=["admins"]))
    sound = {finding["subject"] for finding in result.json if finding["status"] == "ok"}
    assert sound >= {
        "API",
        "MongoDB",
        "Temporal",
        "Workers",
        "KMS",
        "Sign-in",
        "Keycloak",
        "Dynamic Agents",
        "Agent ours",
    }


async def test_doctor_names_the_setting_behind_each_fault(service, tmp_path):
    nowhere = f"127.0.0.1:{free_port()}"
    broken = {
        "MONGODB_URI": f"mongodb://user:hush@{nowhere}",
        "TEMPORAL_NAMESPACE": "absent",
        "CREDENTIAL_KMS_CMK_ID": "alias/absent",
        "DYNAMIC_AGENTS_OAUTH2_TOKEN_URL": f"http://{nowhere}/token",
        "DYNAMIC_AGENTS_URL": f"http://{nowhere}",
        **one_agent(tmp_path, f"http://{nowhere}"),
    }
    result = await Terminal(tmp_path, **service.env | broken)("doctor", "--subject", "someone", exits=1)
    assert re.findall(r"^error +(\w+)", result.out, re.M) == [
        "MongoDB",
        "Temporal",
        "KMS",
        "Keycloak",
        "Dynamic",
        "Agent",
    ]
    assert [name for name in broken if name.removesuffix("TOKEN_URL") not in result.out] == []
    assert result.out.count("Fix: ") >= 6
    assert "hush" not in result.out + result.err


@pytest.mark.parametrize(
    "broken",
    [
        {"WEBHOOK_PROVIDERS_FILE": "absent.yaml", "NOTIFY_DESTINATIONS": "{oops", "AUTH_MODE": "local"},
        {"ENABLED_WEBHOOK_PROVIDERS": "githb", "SERVICE_BUS_CONNECTION_STRING": "oops"},
    ],
)
async def test_doctor_finds_the_settings_that_stop_the_start(service, tmp_path, broken):
    bus = {f"SERVICE_BUS_{name}": "true" for name in ("ENABLED", "TOPIC", "SUBSCRIPTION", "LISTENERS")}
    env = service.env | broken | (bus if "SERVICE_BUS_CONNECTION_STRING" in broken else {})
    result = await Terminal(tmp_path, **env)("doctor", "--here", "--json", exits=1)
    errors = " ".join(finding["detail"] for finding in result.json if finding["status"] == "error")
    assert [name for name in broken if name not in errors] == []


async def test_hook_send_signs_for_the_default_provider_as_a_default_server_expects(cli, owner):
    task = await owner.create({"type": "webhook"})
    await cli("hook", "send", task.id, "-", stdin="{}", AUTONOMOUS_WEBHOOK_SECRET=task.secret)
    assert len(await task.called()) == 1


async def test_a_task_is_found_by_its_key_but_not_by_a_part_of_its_id(cli, owner):
    await cli("apply", "-f", FILES / "nightly-report.yaml")
    by_hand = await owner.create(name="Nightly report")
    await by_hand.edit(name="Production deploys")
    await cli("tasks", "delete", "nightly-report", "--yes")
    await cli("tasks", "delete", "nightly-report", "--yes", exits=3)
    assert [task["id"] for task in await owner.get("/tasks")] == [by_hand.id]


async def test_an_unreadable_task_can_be_deleted(cli, owner):
    task = await owner.create()
    await task.update_stored({"$set": {"trigger": "broken"}})
    assert "cannot be read" in (await cli("tasks", "show", task.id, exits=2)).err
    await cli("tasks", "delete", task.id, "--yes")
    assert await task.stored() is None


async def test_revisions_and_versions_are_listed_compared_and_restored(cli, owner):
    task = await owner.create(prompt="Read.\nSummarise.")
    await task.edit(prompt="Read.\nClose\x1b[2J.")
    path = f"/playbooks/{(playbook := await owner.publish('One.'))}"
    await owner.call("PUT", path, {"name": "Playbook", "steps": [{"name": "step 1", "prompt": "Two."}]})
    await owner.post(f"{path}/publish")

    listing, diff, asked, versions = await asyncio.gather(
        cli("tasks", "revisions", task.id),
        cli("tasks", "diff", task.id),
        cli("tasks", "restore", task.id, 1, exits=2),
        cli("playbooks", "diff", playbook),
    )
    assert listing.out.splitlines()[1].split()[3:] == [owner.email, "update_task", "prompt"]
    assert diff.out == "From revision 1 to 2:\nprompt\n    Read.\n  - Summarise.\n  + Close\\x1b[2J.\n"
    assert "  + Summarise.\n" in asked.err
    assert versions.out.endswith("  - One.\n  + Two.\n")

    await asyncio.gather(cli("tasks", "restore", task.id, 1, "--yes"), cli("playbooks", "restore", playbook, 1))
    assert (await task.read())["prompt"] == "Read.\nSummarise."
    assert (await cli("tasks", "restore", task.id, 1, "--yes")).out.startswith("Nothing changed")
    assert (await owner.get(path))["steps"][0]["prompt"] == "One."
    await task.delete()
    recorded = (await cli("audit", "--task", task.id, "--json")).json
    assert [each["action"] for each in recorded] == ["delete_task", "restore_task", "update_task", "create_task"]
