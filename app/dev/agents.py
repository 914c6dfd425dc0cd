"""The agents file that `autonomous dev` writes for a user who has none: the demo's tools, and `--model`."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import httpx
import yaml
from pydantic import ValidationError

from app.agents.agents_file import EVERYONE, AgentEntry, AgentProtocol
from app.kit.errors import CannotStart
from app.kit.validation import explain

MODEL_AGENT = "model"
TOOLS_AGENT = "demo-tools"
KEY_VARIABLE = "MODEL_API_KEY"


@dataclass(frozen=True)
class ModelEndpoint:
    url: str | None
    name: str | None  # which can begin with a protocol, as in `anthropic:NAME`

    def entry(self, environ: Mapping[str, str]) -> dict[str, Any]:
        option = "--model-url" if self.url else "--model"
        if "AGENTS_FILE" in environ:
            raise CannotStart(f"{option}: there is an agents file, so name the model in that.")
        try:
            entry = AgentEntry.model_validate(self._fields(environ))
        except ValidationError as error:
            raise CannotStart(explain(error.errors(), spell=lambda _: option)) from None
        if entry.protocol == "openai" and (url := httpx.URL(entry.url)).path == "/":
            entry.url = str(url.copy_with(path="/v1"))  # Ollama, vLLM and llama.cpp print their addresses without it
        return entry.model_dump(exclude_defaults=True)

    def _fields(self, environ: Mapping[str, str]) -> dict[str, Any]:
        protocol, colon, name = (self.name or "").partition(":")
        if not colon or protocol == "a2a" or protocol not in get_args(AgentProtocol):
            if not self.url:
                raise CannotStart("--model: give --model-url, or name the host, as in anthropic:NAME.")
            protocol, name = "openai", self.name or ""
        fields = {"protocol": protocol, "url": self.url, "model": name, "description": name, "allow": EVERYONE}
        if protocol == "bedrock":
            fields["region"] = environ.get("AWS_REGION") or environ.get("AWS_DEFAULT_REGION")
            if not fields["region"]:
                raise CannotStart("--model: Bedrock needs AWS_REGION.")
        if KEY_VARIABLE in environ:
            fields["key_env"] = KEY_VARIABLE
        elif not self.url and protocol != "bedrock":
            raise CannotStart(f"--model: put the host's key in {KEY_VARIABLE}.")
        return fields


def write_agents_file(folder: Path, demo_url: str | None, model: Mapping[str, Any] | None) -> Path:
    content: dict[str, Any] = {"agents": {}}
    if demo_url:
        here = Path(__file__).parent
        content = yaml.safe_load((here / "demo_agents.yaml").read_bytes())
        content["tool_servers"]["shop"]["command"] = [sys.executable, "-P", str(here / "demo_tools.py")]
        content["agents"][TOOLS_AGENT]["url"] = f"{demo_url}/v1"
    if model:
        content["agents"] = {MODEL_AGENT: model} | content["agents"]  # the console's form offers the first
    file = folder / "generated-agents.yaml"
    file.write_bytes(yaml.safe_dump(content, encoding="utf-8", sort_keys=False))
    return file
