"""A scripted model with a real tool server. Each task has a script of its own, so tests can share the two."""

import uuid
from contextlib import asynccontextmanager

import pytest
from fastapi import FastAPI, Request

from tests.support.agent import _next_of, _Played
from tests.support.serving import serve
from tests.support.tool_server import running_tool_server

AGENTS = """
tool_servers:
  notes: {{url: "{tools}", timeout_seconds: 80}}
  memos: {{url: "{tools}", timeout_seconds: 80}}
agents:
  note-taker:
    protocol: openai
    url: "{model}/v1"
    model: small
    allow: everyone
    max_tool_calls: 6
    tools:
      notes: {{read: ["get_*"], write: [add_note], ask: [delete_note]}}
      memos: {{read: [get_note], write: [add_note], ask: [get_error]}}
"""


class Script:
    """One task's model. Its `mark` goes in the prompt and in the tools' arguments."""

    def __init__(self, tools):
        self.mark = uuid.uuid4().hex
        self.requests = []
        self.rounds = []
        self._tools = tools

    def plays(self, *rounds):
        """By the number of replies that the model is shown. A list is played in turn, and its last reply repeats."""
        self.rounds = [each if isinstance(each, list) else [each] for each in rounds]
        return self

    def call(self, tool, text=""):
        return (tool if "." in tool else f"notes.{tool}", {"text": f"{text} {self.mark}".strip()})

    @property
    def fields(self):
        return {"dynamic_agent_id": "note-taker", "prompt": f"Take notes. {self.mark}"}

    @property
    def received(self):
        return self._tools.calls_with(self.mark)

    @property
    def made(self):
        return [call.tool for call in self.received]

    @property
    def results(self):
        """What the model was last shown of its calls."""
        messages = self.requests[-1]["messages"]
        return [each["content"].replace(self.mark, "").strip() for each in messages if each["role"] == "tool"]

    @property
    def offered(self):
        return sorted(tool["function"]["name"] for tool in self.requests[-1].get("tools", []))

    def reply_to(self, body):
        self.requests.append(body)
        replies = sum(each["role"] == "assistant" for each in body["messages"])
        return _next_of(self.rounds[min(replies, len(self.rounds) - 1)])


class ToolAgents:
    def __init__(self, tools, file):
        self.tools, self.file, self._scripts = tools, file, []
        self.settings = {"AGENTS_FILE": str(file)}
        self.app = FastAPI()
        self.app.post("/v1/chat/completions")(self._answer)

    def script(self):
        self._scripts.append(script := Script(self.tools))
        return script

    async def _answer(self, request: Request):
        body = await request.json()
        return _Played(next(each for each in self._scripts if each.mark in str(body["messages"])).reply_to(body))


@asynccontextmanager
async def running_tool_agents(folder):
    async with running_tool_server() as tools:
        agents = ToolAgents(tools, folder / "agents.yaml")
        async with serve(agents.app) as url:
            agents.file.write_text(AGENTS.format(tools=tools.url, model=url))
            yield agents


def agents_fixture(scope):
    @pytest.fixture(scope=scope)
    async def agents(tmp_path_factory):
        async with running_tool_agents(tmp_path_factory.mktemp("tools")) as running:
            yield running

    return agents
