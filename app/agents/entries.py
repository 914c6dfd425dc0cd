"""The parts of `AGENTS_FILE` that say how to reach a server: credentials, and a tool server's entry."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Self

import httpx
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from app.kit.config_files import Section
from app.kit.settings import Seconds, Url, split_names
from app.kit.validation import in_words

_VariableName = Annotated[
    str,
    StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$"),
    in_words("must be an environment variable's name, with no $ and no value"),
]
_HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$"), in_words("must be a header's name")]


def parsed_url(url: str) -> httpx.URL:
    try:
        return httpx.URL(url)
    except httpx.InvalidURL:
        raise ValueError("must be an http:// or https:// URL") from None


def _server_url(url: str) -> str:
    parsed = parsed_url(url)
    if parsed.userinfo or parsed.fragment or not parsed.host:
        raise ValueError("must have a host, and no password or fragment; a key goes in key_env")
    return url


def _command(given: object) -> object:
    if not isinstance(given, list) or not all(isinstance(each, str) for each in given):
        raise ValueError('must be a list of the program and its arguments, each as text: [my-server, --depth, "2"]')
    return given


def _variables(given: object) -> object:
    if isinstance(given, dict):
        raise ValueError("must be a list of variables' names. Their values come from the service's environment")
    return split_names(given)


class StrictSection(Section):
    model_config = ConfigDict(coerce_numbers_to_str=False, str_strip_whitespace=True)  # model 3.10 is not model 3.1


class OwnerToken(StrictSection):
    audience: str
    scope: str | None = None


class Credentials(StrictSection):
    """How we prove ourselves to an agent or a tool server."""

    foreign_keys: ClassVar[Mapping[str, str]] = {
        "api_key": "Put the key in an environment variable, and name that in key_env.",
        "headers": "Put a key in an environment variable, and name that in key_env, and its header in key_header.",
    }

    key_env: str | None = None
    key_header: _HeaderName | None = None
    owner_token: OwnerToken | None = None

    @model_validator(mode="after")
    def _one_credential(self) -> Self:
        if self.key_env and self.owner_token:
            raise ValueError("give key_env or owner_token, not both")
        if self.key_header and not self.key_env:
            raise ValueError("key_header needs key_env")
        return self


class ToolServerEntry(Credentials):
    foreign_keys: ClassVar[Mapping[str, str]] = {
        **Credentials.foreign_keys,
        "args": "Give the program and its arguments as one list, in command.",
        **dict.fromkeys(("type", "transport"), "Leave it out: a url means Streamable HTTP, and a command stdio."),
    }

    url: Annotated[Url, AfterValidator(_server_url)] | None = None
    command: Annotated[list[str], BeforeValidator(_command)] = Field([])
    env: Annotated[list[_VariableName], BeforeValidator(_variables)] = Field([])
    acts_as: Annotated[list[Annotated[str, StringConstraints(to_lower=True)]], BeforeValidator(split_names)] = Field([])
    timeout_seconds: Seconds = 60
    max_result_bytes: int = Field(100_000, ge=1000, le=1_000_000)

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.url) == bool(self.command):
            raise ValueError("give either url or command")
        if self.url and self.env:
            raise ValueError("env is only for a command")
        if self.command and (self.key_env or self.owner_token):
            raise ValueError("key_env and owner_token are only for a url; list a command's variables in env")
        return self
