from dataclasses import replace

import pytest

from app.agents.directory import build_agents
from app.agents.interface import AgentCall, Ending, Owner, Probe
from app.agents.transcript import Transcript
from app.kit.settings import load_settings
from tests.support.agent import streams
from tests.support.scripted import END, completes, data, delta

CALL = AgentCall("model", Owner("owner@example.com", "subject"), "c", "t", "Report.", briefing="It is Monday.")


@pytest.fixture
def directory(tmp_path, http, url, scripted):
    file = tmp_path / "agents.yaml"
    file.write_text(f"""
agents:
  model: {{protocol: openai, url: "{scripted.url}", model: small, context_tokens: 4096, allow: everyone}}
  private: {{protocol: a2a, url: "{scripted.url}", allow: example.org}}
""")
    given = {"AGENTS_FILE": str(file), "DYNAMIC_AGENTS_URL": url, "DEMO_AGENT": "true"}
    return build_agents(load_settings({"MONGODB_URI": "m", "MONGODB_DATABASE": "d", **given}), http, {})


async def test_only_a_named_agent_is_briefed(directory, scripted, stand_in):
    scripted.script("/chat/completions", completes("Done."))
    for name in ("model", "demo"):
        await directory.run(replace(CALL, agent_id=name), Transcript())
    assert scripted.received[0].body["messages"][0]["content"] == "Report.\n\nIt is Monday."
    assert stand_in.calls[0].message == "Report."


async def test_a_misspelt_name_does_not_reach_the_demo_agent(directory, stand_in):
    outcome = await directory.run(replace(CALL, agent_id="modle"), Transcript())
    assert (outcome.ending, stand_in.calls) == (Ending.FAILED, [])
    assert outcome.reason == "There is no agent 'modle'. You can use: demo, model."
    assert await directory.probe("modle", CALL.owner) == Probe(False, outcome.reason)


@pytest.mark.parametrize(("tokens", "ending"), [(4096, Ending.FAILED), (4095, Ending.FAILED), (4000, Ending.DONE)])
async def test_a_prompt_that_fills_the_stated_context_counts_as_cut(directory, scripted, tokens, ending):
    usage = {"prompt_tokens": tokens, "completion_tokens": 1, "total_tokens": tokens + 1}
    scripted.script(
        "/chat/completions", streams(delta("stop", content="Hi"), data({"choices": [], "usage": usage}), END)
    )
    assert (await directory.run(CALL, Transcript())).ending is ending
