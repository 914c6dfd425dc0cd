"""What the examples work with: tools of well-known MCP servers, on the official SDK, and a scripted model.

The tools have the names and arguments of github-mcp-server, mcp-server-kubernetes and @zencoderai/slack-mcp-server.
"""

# ruff: noqa: N803 (the servers' own argument names)

import asyncio
import json
from contextlib import AsyncExitStack, asynccontextmanager
from functools import wraps
from typing import Literal

import yaml
from fastapi import FastAPI, Request
from mcp.server.mcpserver import MCPServer

from tests.support.agent import _Played
from tests.support.paths import ROOT
from tests.support.scripted import Rounds, completes
from tests.support.serving import serve

DIFF = "-    total = sum(round(line.price) for line in lines)\n+    total = round(sum(line.price for line in lines))"


def answers(**output):
    return completes(json.dumps(output))


class Workplace:
    def __init__(self):
        self.model = FastAPI()
        self.model.get("/v1/models")(lambda: {"data": [{"id": "small"}]})
        self.model.post("/v1/chat/completions")(self._answer)
        self.reset()

    def reset(self):
        self.calls = []  # of the tools and of the model, each a name and its arguments
        self.replies = {}  # by words of the prompt: the model's reply, or its rounds
        self.merged = []
        self.slack_reply = {"ok": True}
        self.held, self.release = set(), asyncio.Event()  # a call with one of these names waits

    def made(self, name):
        return [arguments for called, arguments in self.calls if called == name]

    def github(self):
        def pull_request_read(method: Literal["get", "get_diff"], owner: str, repo: str, pullNumber: int):
            return DIFF

        def add_issue_comment(owner: str, repo: str, issue_number: int, body: str):
            return json.dumps({"id": "1", "url": f"https://github.com/{owner}/{repo}/issues/{issue_number}"})

        def search_pull_requests(query: str, fields: list[str], sort: str = "", perPage: int = 30):
            return json.dumps({"total_count": len(self.merged), "incomplete_results": False, "items": self.merged})

        def search_issues(query: str):
            return json.dumps({"total_count": 0, "incomplete_results": False})

        def get_file_contents(owner: str, repo: str, path: str = "/"):
            return "pyyaml==5.3"

        return [pull_request_read, add_issue_comment, search_pull_requests, search_issues, get_file_contents]

    def kubernetes(self):
        def kubectl_get(resourceType: str, namespace: str = "default"):
            return "checkout 3/3"

        def kubectl_describe(resourceType: str, name: str, namespace: str = "default"):
            return "Replicas: 3 desired | 3 available"

        def kubectl_logs(resourceType: str, name: str, namespace: str):
            return "waiting for a lock"

        def kubectl_rollout(subCommand: Literal["restart", "undo"], resourceType: str, name: str, namespace: str):
            return f"{resourceType}.apps/{name} restarted"

        return [kubectl_get, kubectl_describe, kubectl_logs, kubectl_rollout]

    def slack(self):
        def slack_post_message(channel_id: str, text: str):
            return json.dumps(self.slack_reply)

        return [slack_post_message]

    def recorded(self, tool):
        @wraps(tool)
        async def call(**arguments):
            await self._receive(tool.__name__, arguments)
            return tool(**arguments)

        return call

    async def _receive(self, name, arguments):
        self.calls.append((name, arguments))
        if name in self.held:
            await self.release.wait()

    async def _answer(self, request: Request):
        body = await request.json()
        prompt = next(each["content"] for each in body["messages"] if each["role"] == "user")
        await self._receive(
            "model", {"prompt": prompt, "tools": [t["function"]["name"] for t in body.get("tools", [])]}
        )
        reply = next(reply for words, reply in self.replies.items() if words in prompt)
        return _Played(reply.pick(body) if isinstance(reply, Rounds) else reply)


@asynccontextmanager
async def running_workplace(agents_file):
    """Writes the examples' agents files as one, with their grants as shipped and their addresses on loopback."""
    workplace, content = Workplace(), {"tool_servers": {}, "agents": {}}
    for file in (ROOT / "examples/agents").iterdir():
        for section, entries in yaml.safe_load(file.read_bytes()).items():
            content[section] |= entries
    async with AsyncExitStack() as stack:
        for name in content["tool_servers"]:
            server = MCPServer(name, log_level="CRITICAL")
            for tool in getattr(workplace, name)():
                server.add_tool(workplace.recorded(tool))
            url = await stack.enter_async_context(serve(server.streamable_http_app()))
            acts_as = content["tool_servers"][name].get("acts_as", [])
            content["tool_servers"][name] = {"url": f"{url}/mcp", "acts_as": acts_as}
        url = await stack.enter_async_context(serve(workplace.model))
        for agent in content["agents"].values():
            agent |= {"protocol": "openai", "url": f"{url}/v1", "model": "small", "key_env": None}
        agents_file.write_text(yaml.safe_dump(content))
        yield workplace
