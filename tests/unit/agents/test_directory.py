from dataclasses import replace

import pytest

from app.agents.directory import build_agents
from app.agents.interface import AgentCall, Ending, Owner, Probe
from app.agents.models.conversation import PromptTooLong
from app.agents.transcript import Transcript
from app.kit.settings import load_settings
from tests.support.a2a import running_a2a_agent
from tests.support.hosts import ask
from tests.support.scripted import completes

CALL = AgentCall("model", Owner("owner@example.com", "subject"), "c", "t", "Report.", briefing="It is Monday.")


@pytest.fixture
async def sdk_agent():
    async with running_a2a_agent() as agent:
        yield agent


@pytest.fixture
def directory(tmp_path, http, url, scripted, sdk_agent):
    file = tmp_path / "agents.yaml"
    file.write_text(f"""
agents:
  model: {{protocol: openai, url: "{scripted.url}", model: small, context_tokens: 4096, allow: everyone}}
  private: {{protocol: a2a, url: "{sdk_agent.url}", allow: example.org}}
""")
    given = {"AGENTS_FILE": str(file), "DYNAMIC_AGENTS_URL": url, "DEMO_AGENT": "true"}
    return build_agents(load_settings({"MONGODB_URI": "m", "MONGODB_DATABASE": "d", **given}), http, {})


async def test_only_a_named_agent_is_briefed(directory, sdk_agent, stand_in):
    await directory.run(replace(CALL, agent_id="private", owner=Owner("owner@example.org", "subject")), Transcript())
    await directory.run(replace(CALL, agent_id="demo"), Transcript())
    assert sdk_agent.turns[0].get_user_input() == "Report.\n\nIt is Monday."
    assert stand_in.calls[0].message == "Report."


async def test_a_misspelt_name_does_not_reach_the_demo_agent(directory, stand_in):
    outcome = await directory.run(replace(CALL, agent_id="modle"), Transcript())
    assert (outcome.ending, stand_in.calls) == (Ending.FAILED, [])
    assert outcome.reason == "There is no agent 'modle'. You can use: demo, model."
    assert await directory.probe("modle", CALL.owner) == Probe(False, outcome.reason)


async def test_a_prompt_that_fills_the_stated_context_counts_as_cut(directory, scripted):
    scripted.script("/chat/completions", *(completes("Hi", tokens=(count, 1)) for count in (4096, 4095, 4000)))
    for _ in range(2):
        with pytest.raises(PromptTooLong):
            await ask(directory.model_of("model"))
    assert (await ask(directory.model_of("model"))).text == "Hi"
