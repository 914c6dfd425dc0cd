"""The agents in the shared deployment's AGENTS_FILE."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

from tests.support.a2a import running_a2a_agent
from tests.support.scripted import Scripted
from tests.support.serving import serve

MODEL_KEY = "the-operators-model-key"
AGENTS = """
agents:
  sdk-agent: {{protocol: a2a, url: "{a2a}", allow: everyone, description: Reviews}}
  chat-model: {{protocol: openai, url: "{model}/v1", model: small, key_env: MODEL_KEY, allow: [example.com]}}
  reserved: {{protocol: a2a, url: "{a2a}", allow: [Lead@example.com], owner_token: {{audience: reserved}}}}
"""


@asynccontextmanager
async def running_named_agents(folder):
    model, file = Scripted(), folder / "agents.yaml"
    async with running_a2a_agent() as a2a, serve(model.app) as model.url:
        file.write_text(AGENTS.format(a2a=a2a.url, model=model.url))
        yield SimpleNamespace(a2a=a2a, model=model, settings={"AGENTS_FILE": str(file), "MODEL_KEY": MODEL_KEY})
