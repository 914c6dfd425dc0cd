"""The agents file that `autonomous dev` writes for a user who has none: the demo's tools, and `--model-url`."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import yaml
from pydantic import ValidationError

from app.agents.agents_file import EVERYONE, AgentEntry
from app.kit.errors import CannotStart
from app.kit.validation import explain

MODEL_AGENT = "model"
TOOLS_AGENT = "demo-tools"
KEY_VARIABLE = "MODEL_API_KEY"


@dataclass(frozen=True)
class ModelEndpoint:
    url: str
    name: str | None

    def entry(self, environ: Mapping[str, str]) -> dict[str, Any]:
        if "AGENTS_FILE" in environ:
            raise CannotStart("--model-url: there is an agents file, so name the model in that.")
        given = {"protocol": "openai", "url": self.url, "model": self.name, "allow": EVERYONE}
        given |= {"description": self.name, "key_env": KEY_VARIABLE if KEY_VARIABLE in environ else None}
        try:
            entry = AgentEntry.model_validate(given)
        except ValidationError as error:
            raise CannotStart(explain(error.errors(), spell=lambda _: "--model-url")) from None
        if (url := httpx.URL(entry.url)).path == "/":  # as Ollama, vLLM and llama.cpp print their addresses
            entry.url = str(url.copy_with(path="/v1"))
        return entry.model_dump(exclude_defaults=True)


def write_agents_file(folder: Path, demo_url: str | None, model: Mapping[str, Any] | None) -> Path:
    content: dict[str, Any] = {"agents": {}}
    if demo_url:
        here = Path(__file__).parent
        content = yaml.safe_load((here / "demo_agents.yaml").read_bytes())
        content["tool_servers"]["shop"]["command"] = [sys.executable, "-P", str(here / "demo_tools.py")]
        content["agents"][TOOLS_AGENT]["url"] = f"{demo_url}/v1"
    if model:
        content["agents"][MODEL_AGENT] = model
    file = folder / "generated-agents.yaml"
    file.write_bytes(yaml.safe_dump(content, encoding="utf-8"))
    return file
