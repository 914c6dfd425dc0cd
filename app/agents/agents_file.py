"""Reads `AGENTS_FILE`. docs/reference/agents.md and docs/reference/tools.md describe it."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

import httpx
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, JsonValue, StringConstraints, model_validator

from app.agents.entries import Credentials, StrictSection, ToolServerEntry, parsed_url
from app.agents.tools.grants import Grants, ServerName
from app.kit.config_files import read_config_file
from app.kit.errors import FieldError
from app.kit.fields import AgentId
from app.kit.identity.access import GROUP
from app.kit.settings import Seconds, Url, split_names
from app.kit.validation import in_words, reject

EVERYONE = "everyone"

AgentProtocol = Literal["a2a", "openai", "anthropic", "azure", "bedrock", "gemini"]

_PUBLIC_URLS = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "gemini": "https://generativelanguage.googleapis.com",
}
_API_PATHS = {"anthropic": r"/v1(/messages)?$", "gemini": r"/v1beta$", "bedrock": r"/model$"}
_OUR_PARAMETERS = {"model", "modelId", "messages", "contents", "stream", "n", "tools", "toolConfig"}
_MODEL_FIELDS = {"model", "system_prompt", "context_tokens", "parameters", "tools", "max_tool_calls", "price"}
_Region = Annotated[str, StringConstraints(pattern=r"^[a-z]+(-[a-z]+)+-[0-9]+$"), in_words("must be an AWS region")]


def _base_url(url: str) -> str:
    parsed = parsed_url(url)
    if parsed.userinfo or parsed.params.keys() - {"api-version"} or parsed.fragment or not parsed.host:
        raise ValueError("must have a host, and no password, fragment or query but api-version; a key goes in key_env")
    base, _, query = url.partition("?")
    base = base.rstrip("/").removesuffix("/chat/completions")  # Azure's portal shows the whole address
    return f"{base}?{query}" if query else base


def _grantee(entry: str) -> str:
    if entry[: len(GROUP)].lower() == GROUP and (group := entry[len(GROUP) :].strip()):
        return GROUP + group  # its case counts
    name = entry.strip().lower().removeprefix("*").removeprefix("@")
    if name != EVERYONE and (len(name.split()) != 1 or set(name) & set("*;<>") or not set(name) & set("@.")):
        raise ValueError(f"must be an email, a domain, {GROUP}NAME or {EVERYONE}")
    return name


def _by_server(given: object) -> object:
    if not isinstance(given, dict):
        raise ValueError('must be a mapping of tool servers to their grants, such as {github: {read: ["get_*"]}}')
    return given


class Price(StrictSection):
    """Dollars for a million tokens. Cached input costs as much as other input unless it has a price of its own."""

    model_config = ConfigDict(allow_inf_nan=False)

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(None, ge=0)
    cache_write: float | None = Field(None, ge=0)


class AgentEntry(Credentials):
    protocol: AgentProtocol
    url: Annotated[Url, AfterValidator(_base_url)] = ""
    region: _Region = ""
    allow: Annotated[list[Annotated[str, AfterValidator(_grantee)]], BeforeValidator(split_names)]
    description: str = ""
    silence_seconds: Seconds = 300
    model: str | None = None
    system_prompt: str | None = None
    context_tokens: int | None = Field(None, gt=0)
    parameters: dict[str, JsonValue] = Field({})
    price: Price | None = None
    tools: Annotated[dict[ServerName, Grants], BeforeValidator(_by_server)] = Field({})
    max_tool_calls: int = Field(50, ge=1, le=10_000)  # in one attempt

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        if self.protocol == "a2a" and (misplaced := self.model_fields_set & _MODEL_FIELDS):
            raise ValueError(f"{min(misplaced)} is only for a model, not for protocol a2a")
        if reserved := self.parameters.keys() & _OUR_PARAMETERS:
            raise ValueError(f"parameters cannot set {min(reserved)}")
        if self.protocol not in ("a2a", "openai") and not self.model:
            raise ValueError(f"protocol {self.protocol} needs a model")
        if (self.protocol == "bedrock") != bool(self.region):
            raise ValueError(
                "region is only for protocol bedrock" if self.region else "protocol bedrock needs a region"
            )
        if self.protocol == "bedrock" and self.owner_token:
            raise ValueError("protocol bedrock takes no owner_token")
        if "?" in self.url and self.protocol in _API_PATHS:
            raise ValueError(f"protocol {self.protocol} takes no query in its url")
        self.url = self._given_url() if self.url else self._default_url()
        return self

    def _given_url(self) -> str:
        """Hosts show their addresses with the API's path, or without."""
        if self.protocol == "azure" and (url := httpx.URL(self.url)).path == "/":
            return str(url.copy_with(path=f"/openai/deployments/{self.model}" if url.query else "/openai/v1"))
        return re.sub(_API_PATHS[self.protocol], "", self.url) if self.protocol in _API_PATHS else self.url

    def _default_url(self) -> str:
        if self.protocol == "bedrock":
            return f"https://bedrock-runtime.{self.region}.amazonaws.com"
        if self.protocol not in _PUBLIC_URLS:
            raise ValueError(f"protocol {self.protocol} needs a url")
        if not self.key_env:  # so that a forgotten url sends no prompt, and no owner's token, to a public host
            raise ValueError(f"give a url, or a key_env for {_PUBLIC_URLS[self.protocol]}")
        return _PUBLIC_URLS[self.protocol]

    @property
    def allows_groups(self) -> bool:
        return any(each.startswith(GROUP) for each in self.allow)

    def allows(self, email: str, groups: Collection[str] = ()) -> bool:
        _, at, domain = email.lower().rpartition("@")
        names = [name for name in (email.lower(), domain) if at and not name.startswith(GROUP)]
        return not {EVERYONE, *names, *(GROUP + group for group in groups)}.isdisjoint(self.allow)


class AgentsFile(StrictSection):
    model_config = ConfigDict(extra="ignore")  # Other top-level keys can hold YAML anchors.

    foreign_keys: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("mcpServers", "mcp_servers", "toolServers"), "Did you mean tool_servers?"
    )

    tool_servers: dict[ServerName, ToolServerEntry] = Field({})
    agents: dict[Annotated[AgentId, Field(min_length=1)], AgentEntry]

    @model_validator(mode="after")
    def _servers_exist(self) -> Self:
        known = ", ".join(self.tool_servers) or "none"
        reject(
            FieldError(("agents", name, "tools", server), f"is not in tool_servers, which has {known}")
            for name, agent in self.agents.items()
            for server in agent.tools
            if server not in self.tool_servers
        )
        return self


def read_agents_file(path: Path | None) -> AgentsFile:
    return read_config_file("AGENTS_FILE", path, AgentsFile) if path else AgentsFile.model_construct(agents={})
