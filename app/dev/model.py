"""`autonomous dev --model-url`: an agents file of one agent, written for the user."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import httpx
import yaml
from pydantic import ValidationError

from app.agents.agents_file import EVERYONE, AgentEntry
from app.kit.errors import CannotStart
from app.kit.validation import explain

MODEL_AGENT = "model"
KEY_VARIABLE = "MODEL_API_KEY"


@dataclass(frozen=True)
class ModelEndpoint:
    url: str
    name: str | None

    def settings(self, folder: Path, environ: Mapping[str, str]) -> dict[str, str]:
        if "AGENTS_FILE" in environ:
            raise CannotStart("--model-url: AGENTS_FILE is set, so name the model in that file.")
        given = {"protocol": "openai", "url": self.url, "model": self.name, "allow": EVERYONE}
        given |= {"description": self.name, "key_env": KEY_VARIABLE if KEY_VARIABLE in environ else None}
        try:
            entry = AgentEntry.model_validate(given)
        except ValidationError as error:
            raise CannotStart(explain(error.errors(), spell=lambda _: "--model-url")) from None
        if (url := httpx.URL(entry.url)).path == "/":  # as Ollama, vLLM and llama.cpp print their addresses
            entry.url = str(url.copy_with(path="/v1"))
        file = folder / "model.yaml"
        file.write_bytes(
            yaml.safe_dump({"agents": {MODEL_AGENT: entry.model_dump(exclude_defaults=True)}}, encoding="utf-8")
        )
        return {"AGENTS_FILE": str(file)}
