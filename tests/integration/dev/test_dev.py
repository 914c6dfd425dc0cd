"""`autonomous dev`, run as a user runs it."""

import asyncio
import contextlib
import json
import os
import re
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest

from app.dev.credential import read_credential
from app.dev.processes import Process
from app.kit.ports import LOOPBACK, free_port
from app.kit.settings import Settings
from tests.support.destinations import open_inboxes
from tests.support.local import until_gone
from tests.support.paths import ROOT
from tests.support.users import task_body
from tests.support.waiting import eventually


def on_a_terminal(line, env):
    """What a command shows to a person. Into a pipe it prints no secret."""
    screen, terminal = os.openpty()
    with subprocess.Popen(["sh", "-c", line], env=env, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=terminal) as shell:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # how Linux ends a terminal's output
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
    assert shell.returncode == 0, shown
    return shown.decode()


class Dev:
    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "data folder"
        self.env = {name: value for name, value in os.environ.items() if name.lower() not in Settings.model_fields}
        self.env["AUTONOMOUS_HOME"] = str(self.home)

    def command(self, *options):
        return [Path(sys.executable).with_name("autonomous"), "dev", *map(str, options)]

    @contextlib.asynccontextmanager
    async def running(self):
        log = self.folder / "dev.log"
        log.write_text("")
        self.port = free_port()
        ports = ["--port", self.port, "--temporal-port", free_port(), "--ui-port", free_port()]
        async with Process("dev", self.command(*ports), log=log, env=self.env, grace_seconds=60) as self.process:
            await eventually(lambda: "--follow" in self.output() or not self.process.running, "the welcome")
            assert self.process.running, self.output()
            self.descendants = psutil.Process(self.process.pid).children(recursive=True)
            yield

    def output(self):
        return (self.folder / "dev.log").read_text()

    def printed(self, start):
        [line] = [line.strip() for line in self.output().splitlines() if line.strip().startswith(start)]
        return line

    def typed(self, command):
        """Run a command in a second terminal, prepared as the greeting says. It has no environment activated."""
        script, env = f"{self.printed('. ')}\n{command}", {"PATH": os.defpath}
        return subprocess.run(["sh", "-c", script], env=env, capture_output=True, check=True, text=True).stdout

    def shell(self, command):
        return json.loads(self.typed(command))

    def follow_readme(self):
        """Types the commands of its second terminal, and pastes the secret. The caller does the waiting."""
        section = (ROOT / "README.md").read_text().partition("## Try it")[2].partition("\n## ")[0]
        env = self.env | {"PATH": f"{Path(sys.executable).parent}:{self.env['PATH']}", "CI": "", "NO_COLOR": "1"}
        for line in re.findall(r"^autonomous .*", section, re.M):
            if secret := re.search(r"Secret: (\S+)", on_a_terminal(line, env)):
                env["AUTONOMOUS_WEBHOOK_SECRET"] = secret[1]

    def refusal(self, *options, **env):
        result = subprocess.run(self.command(*options), env=self.env | env, capture_output=True, text=True)
        assert result.returncode == 1
        [line], self.progress = result.stderr.splitlines(), result.stdout
        return line

    async def stop_with(self, number):
        os.kill(self.process.pid, number)
        assert await self.process.wait() == 0, self.output()
        assert [process for process in self.descendants if process.is_running()] == []


@pytest.fixture
def dev(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # away from the developer's .env
    inherited = signal.signal(signal.SIGHUP, signal.default_int_handler)  # under nohup, `dev` would ignore it too
    yield Dev(tmp_path)
    signal.signal(signal.SIGHUP, inherited)


async def test_printed_steps_and_the_readmes_lead_to_finished_runs_that_outlast_a_restart(dev):
    async with dev.running():
        create = dev.printed("autonomous tasks create")
        task = dev.shell(f"{create} --json")
        assert "demo agent" in dev.typed(dev.printed("autonomous tasks run"))
        finished = dev.shell("api /runs")
        assert (finished[0]["task_id"], finished[0]["status"]) == (task["id"], "success")
        async with httpx.AsyncClient() as browser:
            ui_url = dev.printed("Temporal UI").split()[-1]
            assert f"task-{task['id']}" in (await browser.get(f"{ui_url}/api/v1/namespaces/default/workflows")).text

        following = asyncio.create_task(asyncio.to_thread(dev.follow_readme))
        [asked] = await eventually(lambda: dev.shell("api /approvals"))
        assert json.loads(asked["question"]["tools"][0]["arguments"]) == {"service": "checkout", "version": "2.4.0"}
        dev.shell(f"""api /approvals/{asked["id"]}/decision -d '{{"decision": "approve"}}'""")
        await following
        assert "Rolled checkout back to 2.4.0" in dev.shell(f"api /runs/{asked['run_id']}")["response_full"]

        def triggers_that_succeeded():
            return {run["trigger"] for run in dev.shell("api /runs") if run["status"] == "success"}

        await eventually(lambda: triggers_that_succeeded() == {"manual", "schedule", "webhook"})

        misspelt = dev.shell(f"{create.replace('demo', 'dmeo')} --json")
        run_id = dev.shell(f"api /tasks/{misspelt['id']}/run -X POST")["run_id"]
        run = await eventually(lambda: (run := dev.shell(f"api /runs/{run_id}"))["finished_at"] and run)
        assert run["state"] == "failed"
        assert "'dmeo'" in run["error"]

        async with open_inboxes() as inboxes:
            url = json.loads(inboxes.settings["NOTIFY_DESTINATIONS"])["chat"]["url"]
            add = [dev.command()[0], "destinations", "add", "ops"]
            piped = {"input": f"{url}\n", "text": True, "capture_output": True}
            assert (await asyncio.to_thread(subprocess.run, add, env=dev.env, check=True, **piped)).stderr == ""
            notifying = task_body(dynamic_agent_id="demo", notify={"to": ["ops"], "events": ["success"]})
            created = dev.shell(f"api /tasks -d '{json.dumps(notifying)}'")
            run_id = dev.shell(f"api /tasks/{created['id']}/run -X POST")["run_id"]
            assert f"{dev.port}/console/runs/{run_id}" in str(await eventually(lambda: inboxes.slack))
        token = read_credential(dev.home).token
        await dev.stop_with(signal.SIGINT)
    assert read_credential(dev.home) is None

    async with dev.running():
        assert read_credential(dev.home).token == token
        assert finished[0]["run_id"] in [run["run_id"] for run in dev.shell("api /runs")]
        await dev.stop_with(signal.SIGTERM)


async def test_running_stack_belongs_to_its_user_alone(dev):
    async with dev.running():
        credential = read_credential(dev.home)
        async with httpx.AsyncClient(base_url=credential.url) as stranger:
            assert (await stranger.get("/api/v1/tasks")).status_code == 401
        sockets = [connection for process in dev.descendants for connection in process.net_connections()]
        assert {connection.laddr.ip for connection in sockets if connection.status == "LISTEN"} == {LOOPBACK}
        for name in (".", "token", "key", "credential.json", "curlrc", "env"):
            assert stat.S_IMODE((dev.home / name).stat().st_mode) & 0o077 == 0
        assert credential.token not in dev.output()

        assert f"(process {dev.process.pid}) is using {dev.home}" in dev.refusal("--port", free_port())
        assert read_credential(dev.home) == credential
        await dev.stop_with(signal.SIGHUP)


async def test_death_of_a_child_is_named_and_ends_the_rest(dev):
    async with dev.running():
        [worker] = [process for process in dev.descendants if process.cmdline()[-2:] == ["-m", "worker"]]
        worker.kill()
        assert await dev.process.wait() == 1
        assert "The worker was ended by signal 9" in dev.output()
        await until_gone(dev.descendants)


@pytest.mark.parametrize(
    ("server", "agent", "cause"),
    [
        ({}, {"allow": "nobody"}, "agents.a.allow"),
        ({}, {"key_env": "UNSET_KEY"}, "agents.a.key_env: the environment variable that it names is not set"),
        ({"owner_token": {"audience": "s"}}, {}, "tool_servers.s.owner_token: needs"),
    ],
)
def test_a_mistake_in_the_agents_file_is_named_before_anything_starts(dev, server, agent, cause):
    url = {"url": f"http://{LOOPBACK}:{free_port()}"}
    agents = {"a": url | {"protocol": "a2a", "allow": "everyone"} | agent}
    Path("ours.yaml").write_text(json.dumps({"tool_servers": {"s": url | server}, "agents": agents}))
    assert cause in dev.refusal("--port", free_port(), "--agents-file", "ours.yaml")
    assert dev.progress == ""


def test_taken_port_is_named(dev):
    with socket.create_server((LOOPBACK, 0)) as holder:
        port = holder.getsockname()[1]
        assert f"The API cannot listen on port {port}: Address already in use" in dev.refusal("--port", port)


@pytest.mark.parametrize(
    ("env_file", "cause"),
    [("DYNAMIC_AGENTS_URL=agents", "DYNAMIC_AGENTS_URL: must be"), ("", "TEMPORAL_ADDRESS: nothing answers")],
)
def test_wrong_setting_is_named(dev, env_file, cause):
    Path(".env").write_text(env_file)
    absent = {"MONGODB_URI": f"mongodb://{LOOPBACK}:{free_port()}", "TEMPORAL_ADDRESS": f"{LOOPBACK}:{free_port()}"}
    assert cause in dev.refusal("--port", free_port(), **absent)


def test_data_folder_that_cannot_be_made_is_named(dev):
    Path("file").touch()
    assert "file cannot be used: File exists" in dev.refusal("--data-dir", "file")
