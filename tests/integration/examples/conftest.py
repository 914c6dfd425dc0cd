"""One deployment for the examples, whose worker each test may kill."""

import json
import re

import pytest

from app.kit.ports import free_port
from tests.support.deployment import DEFAULT_RECONCILER, deploy
from tests.support.destinations import open_inboxes
from tests.support.issuer import StandInIssuer
from tests.support.paths import ROOT
from tests.support.terminal import Terminal
from tests.support.waiting import eventually
from tests.support.workplace import running_workplace

EXAMPLES = ROOT / "examples"


class Reader:
    """Someone who follows a how-to, with the shipped files and the CLI."""

    def __init__(self, service, workplace, inboxes, user, cli):
        self.service, self.workplace, self.inboxes, self.user, self.cli = service, workplace, inboxes, user, cli

    async def apply(self, example):
        applied = await self.cli("apply", "-f", EXAMPLES / f"{example}.yaml", "--show-secrets")
        self.task, self.secret = example, "".join(re.findall(r"Secret: (\S+)", applied.out))

        async def checked():
            [task] = await self.user.get("/tasks")
            return task["last_ack"] if task["last_ack"] and task["last_ack"]["ack_status"] != "pending" else None

        check = await eventually(checked, "the task's check")
        assert check["ack_status"] == "ok", check

    async def send(self, delivery, *options):
        file = EXAMPLES / "deliveries" / delivery
        sent = await self.cli(
            "hook", "send", self.task, file, "--json", *options, AUTONOMOUS_WEBHOOK_SECRET=self.secret
        )
        return sent.json["run_id"]

    async def kill_worker_in(self, name, calls=1):
        """Once that many calls to a held tool, or to the model, have been made. Another worker then starts."""
        await eventually(lambda: len(self.workplace.made(name)) == calls, f"{calls} calls to {name}")
        await self.service.workers[0].kill()
        self.workplace.held.remove(name)
        await self.service.workers[0].start()


@pytest.fixture(scope="module")
async def installation(servers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    async with (
        running_workplace(folder / "agents.yaml") as workplace,
        open_inboxes() as inboxes,
        StandInIssuer().serving() as issuer,
    ):
        port = free_port()
        settings = {
            "AGENTS_FILE": str(folder / "agents.yaml"),
            "NOTIFY_DESTINATIONS": json.dumps({"team": json.loads(inboxes.settings["NOTIFY_DESTINATIONS"])["chat"]}),
            "PUBLIC_PORT": str(port),
            "PUBLIC_URL": f"http://127.0.0.1:{port}",
            "OIDC_ISSUER": issuer.url,
            "OIDC_AUDIENCE": issuer.audience,
            "OIDC_ELIGIBLE_EVERYONE": "true",
        }
        async with deploy(servers, folder, **DEFAULT_RECONCILER, **settings) as service:
            yield service, workplace, inboxes, issuer


@pytest.fixture
async def reader(installation, tmp_path):
    service, workplace, inboxes, issuer = installation
    user = service.user()
    token = issuer.token(email=user.email, sub=user.subject)
    cli = Terminal(tmp_path, AUTONOMOUS_URL=service.env["PUBLIC_URL"], AUTONOMOUS_TOKEN=token)
    yield Reader(service, workplace, inboxes, user, cli)
    workplace.release.set()
    workplace.reset()


@pytest.fixture
def workplace(reader):
    return reader.workplace
