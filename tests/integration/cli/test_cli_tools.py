"""Following a model's calls, approving one, and resolving a write, with the commands that the output itself names."""

import json
import re

import pytest

from app.kit.ports import free_port
from tests.support.agent import refuses
from tests.support.deployment import deploy
from tests.support.issuer import StandInIssuer
from tests.support.scripted import calls_tools, completes
from tests.support.terminal import Terminal
from tests.support.tool_agents import running_tool_agents


@pytest.fixture
async def setting(servers, tmp_path):
    async with running_tool_agents(tmp_path) as agents, StandInIssuer().serving() as issuer:
        settings = {"PUBLIC_PORT": str(port := free_port()), "OIDC_ELIGIBLE_EVERYONE": "true"}
        settings |= {"OIDC_ISSUER": issuer.url, "OIDC_AUDIENCE": issuer.audience} | agents.settings
        async with deploy(servers, tmp_path, **settings):
            token = issuer.token(email="owner@example.com", sub="owner")
            yield agents, Terminal(tmp_path, AUTONOMOUS_URL=f"http://127.0.0.1:{port}", AUTONOMOUS_TOKEN=token)


async def test_a_run_with_tools_is_steered_from_the_terminal(setting):
    agents, cli = setting
    model = agents.script()
    read, risky = model.call("get_note"), model.call("delete_note", "x" * 300)
    model.plays(calls_tools(read), calls_tools(risky, saying="I will delete it."), completes("Done."))
    assert re.search(r"notes.delete_note +ask +Deletes a note.", (await cli("agents", "tools", "note-taker")).out)
    await cli("tasks", "create", "Notes", "--agent", "note-taker", "--prompt", model.mark, "--tool", "notes.*_note")

    following, shown = await cli.start("tasks", "run", "Notes", "--follow"), ""
    while not (approve := re.search(r"`autonomous (approvals approve \S+)`", shown)):
        line = await following.stderr.readline()
        assert line, shown
        shown += line.decode()
    assert f"<- notes.get_note: read {model.mark}" in shown
    assert f"notes.delete_note {json.dumps(risky[1])}\n" in shown
    assert model.offered == ["notes__add_note", "notes__delete_note", "notes__get_note"]

    agents.tools.instead["tools/call"] = refuses(504)
    assert "Approved the call to notes.delete_note" in (await cli(*approve[1].split(), "--comment", "Go on.")).out
    rest = (await following.communicate())[1].decode()
    assert (following.returncode, "<- notes.delete_note unknown: " in rest) == (6, True)

    agents.tools.instead.clear()
    resume = re.search(r"autonomous (runs resume (\S+) .* happened)\n", rest)
    await cli(*resume[1].split())
    assert (await cli("runs", "follow", resume[2])).out.endswith("Done.\n")
    assert model.made == ["get_note"]
    assert re.search(r"notes.delete_note +ask +done", (await cli("runs", "calls", resume[2])).out)
    assert "notes.delete_note? Comment: Go on." in (await cli("runs", "show", resume[2])).out
    report = (await cli("runs", "report", resume[2][:8])).out
    assert re.findall(r"### Call \d: `(.*)`", report) == ["model", read[0], "model", risky[0], "model"]
    assert "- Resolved by: `owner@example.com`" in report
    assert re.findall(r"Said before asking\W+text\n(.*)", report) == ["I will delete it."]
