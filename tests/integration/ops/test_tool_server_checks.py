"""What the checks say of tools that are set up wrongly."""

import asyncio

import yaml

from app.control.tasks.sync import WAIT_SECONDS
from tests.support.agent import responds
from tests.support.deployment import deploy
from tests.support.scripted import Scripted
from tests.support.serving import nobody_listening, serve
from tests.support.tool_server import running_tool_server


def task(agent, **fields):
    return {
        "key": agent,
        "name": agent,
        "dynamic_agent_id": agent,
        "prompt": "Read.",
        "trigger": {"type": "manual"},
        **fields,
    }


async def lists_another_model_slowly(wire):
    await asyncio.sleep(1.5 * WAIT_SECONDS)
    await responds(200, {"data": [{"id": "another"}]})(wire)


async def test_apply_and_doctor_name_mistakes_in_tools_even_while_the_model_is_down_or_slow(servers, tmp_path):
    slow = Scripted()
    slow.script("/models", lists_another_model_slowly)
    async with nobody_listening() as url, serve(slow.app) as slow_url, running_tool_server() as notes:
        tool_servers = {
            "notes": {"url": notes.url},
            "absent": {"command": [str(tmp_path / "absent")], "env": ["PATH", "pasted_s3cret"]},
        }
        model = {"protocol": "openai", "url": url, "model": "m", "allow": "everyone"}
        agents = {name: model | {"tools": {name: {"read": "get_*"}}} for name in tool_servers}
        agents["slow"] = model | {"url": slow_url}
        file = tmp_path / "agents.yaml"
        file.write_text(yaml.safe_dump({"tool_servers": tool_servers, "agents": agents}))
        async with deploy(servers, tmp_path, AGENTS_FILE=str(file)) as service:
            tasks = [task("notes", tools=["notes.gte_*"]), task("absent"), task("slow")]
            applied = await service.user().post("/apply", {"tasks": tasks})
            checks = {each["subject"]: each for each in await service.user(admin=True).get("/doctor")}

    [misspelt], [missing], [unlisted] = (change["notes"] for change in applied["changes"])
    assert misspelt.startswith("Its check warns: Agent 'notes' did not answer")
    assert misspelt.endswith("match no tool that it is granted: notes.gte_*.")
    assert missing.startswith("It cannot use its agent: Tool server 'absent' cannot be started")
    assert unlisted.endswith("does not list the model 'm'.")
    assert checks["Tool server absent"]["detail"].endswith("does not get it: tool_servers.absent.env.1.")
    assert "s3cret" not in str(checks)


async def test_apply_names_a_check_that_outlasts_its_wait(launch, tmp_path, gate):
    hung = Scripted()
    hung.script("/models", lambda _: gate.wait())
    async with serve(hung.app) as url:
        file = tmp_path / "agents.yaml"
        model = {"protocol": "openai", "url": url, "model": "m", "allow": "everyone"}
        file.write_text(yaml.safe_dump({"agents": {"hung": model}}))
        service = await launch(AGENTS_FILE=str(file), DYNAMIC_AGENTS_PREFLIGHT_TIMEOUT_SECONDS="120")
        [change] = (await service.user().post("/apply", {"tasks": [task("hung")]}))["changes"]
        gate.set()
    assert change["notes"] == [f"Its check goes on: `autonomous tasks show {change['id']}` will have the result."]
