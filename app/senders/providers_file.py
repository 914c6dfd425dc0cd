"""Reads `WEBHOOK_PROVIDERS_FILE`, in CAIPE's format."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, NonNegativeInt, StringConstraints, model_validator

from app.kit.config_files import Section, read_config_file
from app.kit.validation import in_words
from app.senders.delivery import HEADER_NAME_PATTERN
from app.senders.filters import PAYLOAD_PATH
from app.senders.provider import Actor, BodyField, Header, Ping, Provider
from app.senders.schemes import Hmac, Timestamp


def _signs_the_body(template: str) -> str:
    if template.count("{body}") != 1:
        raise ValueError("must contain {body} once")
    return template


_HeaderName = Annotated[
    str,
    StringConstraints(strip_whitespace=True, pattern=HEADER_NAME_PATTERN),
    in_words("must be the name of an HTTP header"),
]
_Path = Annotated[
    str,
    StringConstraints(pattern=f"^{PAYLOAD_PATH.pattern}$"),
    in_words("must be names joined by dots, such as sender.login"),
]
_Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Template = Annotated[str, StringConstraints(min_length=1), AfterValidator(_signs_the_body)]


class _Signature(Section):
    header: _HeaderName
    scheme: Literal["prefixed_hex", "kv_csv", "raw_base64"] = "prefixed_hex"
    prefix: str = ""
    signature_keys: tuple[_Word, ...] = ("v1",)
    timestamp_key: _Word = "t"
    algorithm: Literal["sha1", "sha256", "sha512"] = "sha256"
    encoding: Literal["hex", "base64"] = "hex"


class _Timestamp(Section):
    header: _HeaderName | None = None
    format: Literal["unix_seconds"] = "unix_seconds"
    tolerance_seconds: NonNegativeInt | None = None
    required: bool = False
    bind_into_payload: bool = False
    from_signature_header: bool = False

    @model_validator(mode="after")
    def _has_a_place(self) -> Self:
        if not (self.header or self.from_signature_header):
            raise ValueError("needs header or from_signature_header")
        return self


class _Ping(Section):
    header: _HeaderName
    value: _Word


class _ProviderEntry(Section):
    signature: _Signature
    timestamp: _Timestamp | None = None
    payload_template: _Template = "{body}"
    timestamped_payload_template: _Template | None = None
    ping: _Ping | None = None
    dedup_header: _HeaderName | None = None
    actor_fields: tuple[_Path, ...] = ()

    @property
    def always_timestamped(self) -> bool:
        return "{timestamp}" in self.payload_template

    @model_validator(mode="after")
    def _can_fill_its_template(self) -> Self:
        if self.always_timestamped and self.timestamp is None:
            raise ValueError("payload_template has {timestamp}, so it needs a timestamp section")
        return self


class _ProvidersFile(Section):
    model_config = ConfigDict(extra="ignore")  # Other top-level keys can hold YAML anchors.

    providers: dict[_Word, _ProviderEntry] = Field(min_length=1)


def read_providers_file(path: Path, built_in: Mapping[str, Provider]) -> dict[str, Provider]:
    file = read_config_file("WEBHOOK_PROVIDERS_FILE", path, _ProvidersFile)
    return {name: _provider(name, entry, built_in.get(name)) for name, entry in file.providers.items()}


def _provider(name: str, entry: _ProviderEntry, built_in: Provider | None) -> Provider:
    """An entry for a built-in provider keeps what the format cannot express, such as Slack's challenge."""
    signature = entry.signature
    listed = signature.scheme == "kv_csv"
    scheme = Hmac(
        header=signature.header,
        prefixes=tuple(f"{key}=" for key in signature.signature_keys) if listed else (signature.prefix,),
        separator="," if listed else None,
        algorithm=signature.algorithm,
        encoding="base64" if signature.scheme == "raw_base64" else signature.encoding,
        template=Hmac.template if entry.always_timestamped else entry.payload_template,
        timestamp=_timestamp(name, entry),
    )
    base = built_in or Provider(name=name, scheme=scheme)
    id_headers = [Header(entry.dedup_header)] if entry.dedup_header else []
    return replace(
        base,
        scheme=scheme,
        id_in=(*id_headers, *(place for place in base.id_in if isinstance(place, BodyField))),
        actor_in=(Actor(entry.actor_fields),) if entry.actor_fields else base.actor_in,
        ping=Ping(Header(entry.ping.header), entry.ping.value) if entry.ping else base.ping,
    )


def _timestamp(name: str, entry: _ProviderEntry) -> Timestamp | None:
    given = entry.timestamp
    if given is None:
        return None
    bound = entry.timestamped_payload_template if given.bind_into_payload or given.required else None
    header = None if given.from_signature_header else given.header
    timestamp = Timestamp(
        header=header or entry.signature.header,
        entry=None if header else f"{entry.signature.timestamp_key}=",
        template=bound or entry.payload_template,
        tolerance_seconds=given.tolerance_seconds,
    )
    if given.required or entry.always_timestamped:
        return timestamp
    # CAIPE's stock file gives GitHub a timestamp, which GitHub never sends.
    return replace(timestamp, required="never" if name == "github" else "with_tolerance")
