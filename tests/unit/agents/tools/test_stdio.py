import asyncio
import sys

import psutil

from app.agents.interface import Ending
from tests.support import tool_server
from tests.support.tool_calls import OWNER, call, failure_of
from tests.support.waiting import eventually

COMMAND = [sys.executable, tool_server.__file__]


async def process_of(tools):
    return (await call(tools, "get_process")).structured


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_a_program_gets_its_own_variables_and_is_restarted_when_it_dies(toolset):
    environment = {"PATH": "/bin", "HOME": "/nowhere", "LANG": "C.UTF-8", "TOKEN": "its own", "MONGODB_URI": "ours"}
    tools = await toolset(command=COMMAND, env=["LANG", "TOKEN", "UNSET"], environment=environment)
    first = await process_of(tools)
    assert first["environment"] == {name: environment[name] for name in ("PATH", "HOME", "LANG", "TOKEN")}

    assert (await failure_of(call(tools, "crash"))).ending is Ending.UNKNOWN
    second = await process_of(tools)
    psutil.Process(second["id"]).kill()
    await eventually(lambda: not psutil.pid_exists(second["id"]))
    await eventually(lambda: not tools.servers.by_name["notes"]._connections, "its end to be noticed")
    third = await process_of(tools)
    assert len({first["id"], second["id"], third["id"]}) == 3

    await tools.servers.aclose()
    assert has_ended(third["id"])


async def test_a_flood_fails_one_call_and_a_hang_ends_the_program(toolset):
    tools = await toolset(command=COMMAND)
    before = await process_of(tools)
    outcome = await failure_of(call(tools, "get_bytes", size=10 * 2**20))  # as text, and again as JSON
    assert (outcome.ending, "larger than 16 MiB" in outcome.reason) == (Ending.UNKNOWN, True)
    assert await process_of(tools) == before

    tools.servers.by_name["notes"].timeout_seconds = 0.3
    assert (await failure_of(call(tools, "hang"))).ending is Ending.UNKNOWN
    await eventually(lambda: has_ended(before["id"]))


async def test_a_program_that_cannot_start_says_why_without_its_secrets(toolset):
    missing = await failure_of((await toolset(command=["/no/such/program"])).list(OWNER))
    assert (missing.ending, "No such file or directory" in missing.reason) == (Ending.FAILED, True)

    command = ["/bin/sh", "-c", 'echo Welcome; echo "bad token $TOKEN" >&2']
    tools = await toolset(command=command, env=["TOKEN"], environment={"TOKEN": "s3cret-of-its-own"})
    assert "ended as it started. bad token [token]." in (await failure_of(tools.list(OWNER))).reason


async def test_a_program_ends_with_a_worker_that_is_killed():
    program = """
import asyncio
from app.agents.tools.stdio import Program

async def main():
    async with Program("It", ["/bin/sleep", "600"], {}, []).connect(lambda: None):
        print(flush=True)
        await asyncio.Future()

asyncio.run(main())
"""
    worker = await asyncio.create_subprocess_exec(sys.executable, "-c", program, stdout=asyncio.subprocess.PIPE)
    await worker.stdout.readline()
    [server] = [child.pid for child in psutil.Process(worker.pid).children() if child.name() == "sleep"]
    worker.kill()
    await worker.wait()
    await eventually(lambda: has_ended(server))
