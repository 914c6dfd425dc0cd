"""Reads `AGENTS_FILE`. docs/agents.md describes it."""

from pathlib import Path
from typing import Annotated, Literal, Self

import httpx
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, JsonValue, StringConstraints, model_validator

from app.kit.config_files import Section, read_config_file
from app.kit.fields import AgentId
from app.kit.settings import Seconds, Url, split_names
from app.kit.validation import in_words

EVERYONE = "everyone"

_MODEL_FIELDS = {"model", "system_prompt", "context_tokens", "parameters"}
_HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$"), in_words("must be a header's name")]


def _base_url(url: str) -> str:
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        raise ValueError("must be an http:// or https:// URL") from None
    if parsed.userinfo or parsed.params.keys() - {"api-version"} or parsed.fragment or not parsed.host:
        raise ValueError("must have a host, and no password, fragment or query but api-version; a key goes in key_env")
    base, _, query = url.partition("?")
    base = base.rstrip("/").removesuffix("/chat/completions")  # Azure's portal shows the whole address
    return f"{base}?{query}" if query else base


def _grantee(entry: str) -> str:
    name = entry.strip().lower().removeprefix("*").removeprefix("@")
    if name != EVERYONE and (len(name.split()) != 1 or set(name) & set("*;<>") or not set(name) & set("@.")):
        raise ValueError(f"must be an email, a domain or {EVERYONE}")
    return name


class _Strict(Section):
    model_config = ConfigDict(coerce_numbers_to_str=False, str_strip_whitespace=True)  # model 3.10 is not model 3.1


class OwnerToken(_Strict):
    audience: str
    scope: str | None = None


class AgentEntry(_Strict):
    protocol: Literal["a2a", "openai"]
    url: Annotated[Url, AfterValidator(_base_url)]
    allow: Annotated[list[Annotated[str, AfterValidator(_grantee)]], BeforeValidator(split_names)]
    description: str = ""
    key_env: str | None = None
    key_header: _HeaderName | None = None
    owner_token: OwnerToken | None = None
    silence_seconds: Seconds = 300
    model: str | None = None
    system_prompt: str | None = None
    context_tokens: int | None = Field(None, gt=0)
    parameters: dict[str, JsonValue] = Field({})

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        if self.key_env and self.owner_token:
            raise ValueError("give key_env or owner_token, not both")
        if self.key_header and not self.key_env:
            raise ValueError("key_header needs key_env")
        if self.protocol == "a2a" and (misplaced := self.model_fields_set & _MODEL_FIELDS):
            raise ValueError(f"{min(misplaced)} is only for protocol openai")
        if reserved := self.parameters.keys() & {"model", "messages", "stream", "n"}:
            raise ValueError(f"parameters cannot set {min(reserved)}")
        return self

    def allows(self, email: str) -> bool:
        _, at, domain = email.lower().rpartition("@")
        return bool({EVERYONE, *([email.lower(), domain] if at else [])}.intersection(self.allow))


class _File(_Strict):
    model_config = ConfigDict(extra="ignore")  # Other top-level keys can hold YAML anchors.

    agents: dict[Annotated[AgentId, Field(min_length=1)], AgentEntry]


def read_agents_file(path: Path) -> dict[str, AgentEntry]:
    return read_config_file("AGENTS_FILE", path, _File).agents
