"""Runs whose tools come from servers that others wrote. The model is scripted. Needs git and node on PATH."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import yaml

from app.dev.processes import Process
from app.kit.ports import LOOPBACK, free_port
from tests.support.agent import responds
from tests.support.deployment import deploy, throwaway_servers
from tests.support.paths import ROOT
from tests.support.scripted import Scripted, calls_tools, completes, rounds
from tests.support.serving import serve
from tests.support.waiting import eventually

NPM = ROOT / "node_modules" / "@modelcontextprotocol"
# server-everything has no option for its address, and would listen on all.
ON_LOOPBACK = f"""--import=data:text/javascript,import {{Server}} from "node:net";
const {{listen}} = Server.prototype;
Server.prototype.listen = function (port, ready) {{ return listen.call(this, port, "{LOOPBACK}", ready); }};"""
EVERYTHING = {"read": ["echo", "get-*", "trigger-long-*"]}
GRANTS = {
    "piped": EVERYTHING,
    "remote": EVERYTHING,
    "files": {"read": ["read_*", "list_*"], "write": ["write_file"], "ask": ["move_file", "erase_*"]},
    "git": {"read": ["git_status", "git_log"], "write": ["git_add"], "ask": ["git_commit"]},
}


def npm_server(name, *arguments, options=()):
    return [shutil.which("node"), *options, str(NPM / name / "dist" / "index.js"), *map(str, arguments)]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for command in (["init"], ["config", "user.name", "Agent"], ["config", "user.email", "agent@example.com"]):
        git(folder, *command)
    git(folder, "commit", "--allow-empty", "--message", "Begin")
    return folder


def git(folder, *command):
    return subprocess.run(["git", *command], cwd=folder, capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="module")
async def remote(tmp_path_factory):
    port, log = free_port(), tmp_path_factory.mktemp("everything") / "log"
    command = npm_server("server-everything", "streamableHttp", options=[ON_LOOPBACK])
    async with Process("server-everything", command, log, {"PORT": str(port)}, port, grace_seconds=1) as process:
        yield process


@pytest.fixture(scope="module")
async def model():
    model = Scripted()
    async with serve(model.app) as model.url:
        yield model


@pytest.fixture(scope="module")
async def service(tmp_path_factory, repository, remote, model):
    folder = tmp_path_factory.mktemp("service")
    tool_servers = {
        "piped": {"command": npm_server("server-everything", "stdio"), "env": ["ITS_OWN"]},
        "remote": {"url": f"http://{LOOPBACK}:{remote.port}/mcp"},
        "files": {"command": npm_server("server-filesystem", repository)},
        "git": {"command": [sys.executable, "-m", "mcp_server_git", "--repository", str(repository)]},
    }
    agent = {"protocol": "openai", "url": model.url, "model": "small", "allow": "everyone", "tools": GRANTS}
    (file := folder / "agents.yaml").write_text(yaml.safe_dump({"tool_servers": tool_servers, "agents": {"a": agent}}))
    model.script("/models", responds(200, {"data": [{"id": "small"}]}))
    settings = {"AGENTS_FILE": str(file), "ITS_OWN": "yes", "PATH": os.environ["PATH"], "LOG_LEVEL": "DEBUG"}
    async with (
        throwaway_servers(folder / "servers") as servers,
        deploy(servers, folder, DYNAMIC_AGENTS_PREFLIGHT_TIMEOUT_SECONDS="60", **settings) as deployment,
    ):
        yield deployment


@pytest.fixture
def owner(service):
    return service.user()


@pytest.fixture
def start(owner, model):
    async def start(*replies, **fields):
        """Each reply is a list of the calls that the model makes at once."""
        model.script("/chat/completions", rounds(*(calls_tools(*calls) for calls in replies), completes("Done.")))
        return await (await owner.create(dynamic_agent_id="a", **fields)).start()

    return start


async def tool_calls(owner, run_id):
    await owner.run_in(run_id, "success")
    return [call for call in await owner.get(f"/runs/{run_id}/calls", limit=100) if call["kind"] == "tool"]


@pytest.mark.parametrize("server", ["piped", "remote"])
async def test_every_kind_of_result_reaches_the_model(owner, start, server):
    wanted = [
        ("echo", {"message": "héllo"}, "done", "Echo: héllo"),
        ("get-sum", {"a": 2, "b": 3}, "done", "is 5"),
        ("get-sum", {"a": "two", "b": 3}, "refused", "'two' is not of type 'number'"),
        ("get-structured-content", {"location": "Chicago"}, "done", '"temperature"'),
        ("get-tiny-image", {}, "done", "[left out: image of type image/png]"),
        ("get-resource-links", {"count": 1}, "done", "[link to "),
        ("get-resource-reference", {"resourceType": "Text", "resourceId": 1}, "done", "plaintext resource"),
        ("trigger-long-running-operation", {"duration": 0.2, "steps": 2}, "done", "completed"),
        ("toggle-simulated-logging", {}, "refused", "has no tool"),
    ]
    asked = [(f"{server}.{tool}", arguments) for tool, arguments, *_ in wanted]
    calls = await tool_calls(owner, await start(asked, tools=[f"{server}.*"]))
    for call, (_, _, state, result) in zip(calls, wanted, strict=True):
        assert (call["state"], result in call["result"]) == (state, True), call


async def test_a_program_sees_none_of_the_workers_settings(owner, start):
    [call] = await tool_calls(owner, await start([("piped.get-env", {})], tools=["piped.*"]))
    assert json.loads(call["result"]).keys() - {"HOME"} == {"PATH", "ITS_OWN"}


async def test_a_run_goes_on_after_its_server_has_restarted(owner, start, remote):
    echo = [("remote.echo", {"message": "again"})]
    await tool_calls(owner, await start(echo, tools=["remote.*"]))
    await remote.kill()
    await remote.start()
    assert (await tool_calls(owner, await start(echo, tools=["remote.*"])))[-1]["result"] == "Echo: again"


async def test_a_file_is_written_and_committed_once_a_person_agrees(service, owner, start, repository):
    note, where = str(repository / "note.md"), {"repo_path": str(repository)}
    run_id = await start(
        [("files.read_text_file", {"path": note})],
        [("files.write_file", {"path": note, "content": "For the tools alone"})],
        [("files.read_text_file", {"path": note}), ("git.git_status", where)],
        [("git.git_add", where | {"files": ["note.md"]}), ("git.git_commit", where | {"message": "Add a note"})],
    )
    approval = await owner.approval_of(run_id)
    assert git(repository, "log", "--format=%s") == "Begin\n"
    await owner.decide(approval, "approve")

    missing, _, read, status, *_ = calls = await tool_calls(owner, run_id)
    assert [call["state"] for call in calls] == ["failed", *["done"] * 5]
    assert ("ENOENT" in missing["result"], "note.md" in status["result"]) == (True, True)
    assert read["result"] == git(repository, "show", "HEAD:note.md") == "For the tools alone"
    assert git(repository, "log", "--format=%s") == "Add a note\nBegin\n"
    assert not any("For the tools alone" in process.log.read_text() for process in [*service.apis, *service.workers])


async def test_the_checks_say_which_tools_there_really_are(service, owner):
    task = await owner.create(dynamic_agent_id="a", tools=["git.*", "files.raed_*"], read_only=True)

    async def check():
        return (await task.read())["last_ack"]

    ack = await eventually(check)
    assert (ack["ack_status"], ack["tools"]) == ("warn", ["git.git_log", "git.git_status"])
    assert "it is granted: files.raed_*." in ack["ack_detail"]

    found = await owner.get("/agents/a/tools")
    assert {tool["name"]: tool["grant"] for tool in found["tools"]}["files.move_file"] == "ask"
    assert found["problems"] == ["These grants in AGENTS_FILE match no tool: files.erase_*."]

    checks = {each["subject"]: each for each in await service.user(admin=True).get("/doctor")}
    assert [checks[f"Agent a, {server}"]["status"] for server in ("remote", "files")] == ["ok", "warning"]
    assert "files.write_file (write); files.move_file (ask)." in checks["Agent a, files"]["detail"]
