"""Every setting, read from the environment and from `.env`. docs/reference/configuration.md describes them."""

import json
import logging
import os
import re
from collections.abc import Mapping
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Literal, Self

from dotenv import dotenv_values
from pydantic import (
    AfterValidator,
    AliasChoices,
    AnyHttpUrl,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    Json,
    PositiveInt,
    SecretStr,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app.kit.errors import CannotStart
from app.kit.validation import explain, in_words

# A payload is stored in its run's document, beside the results, and MongoDB's documents end at 16 MiB.
LARGEST_PAYLOAD_BYTES = 8 * 2**20
# Its last label is no number, or a mistyped address would pass for a name.
HOST_NAME = re.compile(r"([\w-]{1,63}\.)*(?!\d+\.?$)[\w-]{1,63}\.?", re.ASCII)
_NOT_UTF8 = ".env is not UTF-8 text; save it as UTF-8"


def split_names(value: object) -> object:
    if not isinstance(value, str):
        return value
    return json.loads(value) if value.lstrip().startswith("[") else [item for item in value.split(",") if item.strip()]


def _http_url(value: str) -> str:
    try:
        TypeAdapter(AnyHttpUrl).validate_python(value)
    except ValidationError:
        raise ValueError("must be an http:// or https:// URL") from None
    return value


def _peer(value: str) -> str:
    if not HOST_NAME.fullmatch(value):
        try:
            ip_network(value)
        except ValueError:
            raise ValueError("must be an address, a range such as 10.1.0.0/16, or a host name, with no port") from None
    return value


def _email_domain(value: str) -> str:
    if not HOST_NAME.fullmatch(domain := value.removeprefix("@").lower()):
        raise ValueError("must be a domain such as example.com; name each subdomain too")
    return domain


Names = Annotated[list[str], NoDecode, BeforeValidator(split_names)]
Peers = Annotated[list[Annotated[str, AfterValidator(_peer)]], NoDecode, BeforeValidator(split_names)]
Domains = Annotated[list[Annotated[str, AfterValidator(_email_domain)]], NoDecode, BeforeValidator(split_names)]
Url = Annotated[str, AfterValidator(_http_url)]
HostAndPort = Annotated[str, Field(pattern=r"^[\w.\-\[\]:]+:\d{1,5}$"), in_words("must be host:port, with no scheme")]
QueueName = Annotated[
    str, Field(max_length=200, pattern=r"^[\w.\-]+$"), in_words("may hold only letters, digits, dots, - and _")
]
BareEmail = Annotated[str, Field(pattern=r"^[\w.+-]+@[\w.-]+$"), in_words("must be an email address, with no name")]
AccountName = Annotated[str, Field(pattern=r"^[a-z0-9-]{1,63}$"), in_words("may hold only a-z, digits and -")]
RuntimeMode = Literal["off", "shadow", "canary", "on"]
Port = Annotated[int, Field(ge=1, le=65535)]
Seconds = Annotated[float, Field(gt=0, le=366 * 86400)]


class NamedSecret(BaseModel):
    model_config = ConfigDict(extra="forbid")

    secret: SecretStr = Field(min_length=32)
    previous: SecretStr | None = Field(None, min_length=32)  # also verifies, during a rotation
    owners: list[str]


class ServiceAccount(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    issuer: Url
    audience: str | None = Field(None, min_length=1)  # otherwise OIDC_AUDIENCE
    claims: dict[str, Annotated[str, Field(min_length=1)]] = Field(min_length=1)
    groups: list[str] = []
    read_only: bool = False


class Settings(BaseSettings):
    model_config = SettingsConfigDict(extra="ignore", frozen=True, str_strip_whitespace=True)

    host: str = "0.0.0.0"
    port: Port = 8002
    public_port: Port | None = None
    public_url: Url | None = None
    api_metrics_port: Port | None = None
    metrics_port: Port | None = None
    log_level: str = "INFO"
    otel_exporter_otlp_endpoint: Url | None = None
    otel_service_name: str = "autonomous-agents"
    cors_origins: Names = Field([], validation_alias=AliasChoices("cors_origins", "autonomous_cors_origins"))

    auth_mode: Literal["oidc", "proxy", "local"] = "oidc"
    trusted_proxies: Peers = ["127.0.0.1", "::1"]
    oidc_issuer: Url | None = None
    oidc_audience: str | None = None
    oidc_groups_claim: str = "groups"
    oidc_admin_groups: Names = []
    oidc_eligible_groups: Names = []
    oidc_eligible_domains: Domains = []
    oidc_eligible_everyone: bool = False
    oidc_membership_ttl_days: int = Field(30, ge=1, le=3650)
    oidc_service_accounts: Annotated[Json[dict[AccountName, ServiceAccount]] | None, NoDecode] = None
    oidc_cli_client_id: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_scope: str = "openid email profile"
    console_session_seconds: Seconds = 8 * 3600
    local_token: SecretStr | None = Field(None, min_length=32)
    local_in_container: bool = False

    mongodb_uri: SecretStr
    mongodb_database: str
    mongodb_collection: str = "autonomous_runs"
    mongodb_tasks_collection: str = "autonomous_tasks"
    mongodb_trigger_instances_collection: str = "trigger_instances"
    mongodb_webex_thread_map_collection: str = "webex_thread_map"
    mongodb_connect_max_attempts: PositiveInt = 3
    mongodb_connect_retry_delay_seconds: float = Field(2, ge=0, le=3600)
    trigger_instance_ttl_days: int = Field(7, ge=1, le=3650)
    webex_thread_map_ttl_days: int = Field(30, ge=1, le=3650)

    temporal_address: HostAndPort = "localhost:7233"
    temporal_namespace: str = "default"
    temporal_task_queue: QueueName = "autonomous-agents"
    temporal_ui_url: Url | None = None
    reconcile_interval_seconds: int = Field(10, ge=1, le=3600)

    automation_runtime_mode: RuntimeMode = "on"
    automation_canary_workspace_ids: Names = []

    scheduling_enabled: bool = True
    minimum_schedule_interval_seconds: PositiveInt = 1800

    attempt_timeout_seconds: Seconds = 3600
    dispatch_wait_seconds: Seconds = 900
    retry_backoff_seconds: Seconds = 2
    approval_ttl_seconds: Seconds = 900
    step_scopes: Names = []
    report_font_file: FilePath | None = None
    lease_seconds: float = Field(12, ge=2, le=3600)
    worker_drain_seconds: float = Field(3600, ge=0, le=366 * 86400)

    agents_file: Path | None = None
    demo_agent: bool = False

    dynamic_agents_url: Url | None = None
    dynamic_agents_timeout_seconds: Seconds = 300
    dynamic_agents_preflight_timeout_seconds: Seconds = 10
    dynamic_agents_system_email: str = "autonomous@system"
    dynamic_agents_oauth2_token_url: Url | None = None
    dynamic_agents_oauth2_client_id: str | None = None
    dynamic_agents_oauth2_client_secret: SecretStr | None = None
    dynamic_agents_oauth2_audience: str = "caipe-platform"
    dynamic_agents_oauth2_scope: str | None = None

    credential_kms_cmk_id: str | None = None
    credential_kms_region: str | None = None
    credential_key_file: Path | None = None
    credential_cache_seconds: Seconds = 300

    webhook_secret: SecretStr | None = None
    webhook_named_secrets: Annotated[Json[dict[str, NamedSecret]] | None, NoDecode] = None
    webhook_providers_file: Path | None = None
    webhook_replay_window_seconds: int = Field(0, ge=0)
    enabled_webhook_providers: Annotated[list[str] | None, NoDecode, BeforeValidator(split_names)] = Field(
        None, min_length=1
    )
    webhook_max_payload_bytes: int = Field(2**20, ge=1, le=LARGEST_PAYLOAD_BYTES)
    webhook_max_pending_per_task: PositiveInt = 100
    webhook_max_pending_per_owner: PositiveInt = 500
    webhook_max_pending_global: PositiveInt = 5000
    webhook_max_pending_payload_bytes_global: PositiveInt = 64 * 2**20
    webhook_max_concurrent_per_owner: PositiveInt = 20
    webhook_max_concurrent_global: PositiveInt = 100
    trigger_rules_cpu_seconds: float = Field(1, gt=0, le=60)
    delivery_log_ttl_days: int = Field(7, ge=1, le=3650)
    delivery_log_max_entries: int = Field(500, ge=1, le=10_000)
    delivery_log_max_bytes: PositiveInt = 16 * 2**20

    budget_max_runs_per_day_per_owner: PositiveInt | None = None
    budget_max_consecutive_failures: int = Field(10, ge=0, le=1000)
    failure_pause_trial_seconds: Seconds = 300

    notify_destinations: SecretStr | None = None
    notify_destinations_file: FilePath | None = None
    notify_email_domains: Names = []
    smtp_host: str | None = None
    smtp_port: Port = 587
    smtp_security: Literal["starttls", "tls", "none"] = "starttls"
    smtp_username: str | None = None
    smtp_password: SecretStr | None = None
    smtp_from: BareEmail | None = None

    payload_retention_days: int = Field(30, ge=1, le=3650)
    run_retention_days: int | None = Field(None, ge=1, le=3650)
    audit_retention_days: int = Field(365, ge=1, le=3650)

    event_retention_seconds: Seconds = 3600
    service_bus_enabled: bool = False
    service_bus_connection_string: SecretStr | None = None
    service_bus_namespace: str | None = None
    service_bus_topic: str | None = None
    service_bus_subscription: str | None = None
    service_bus_listeners: Names = []

    chat_history_publish_enabled: bool = False
    chat_history_owner_email: str = "autonomous@system"
    chat_history_database: str | None = None
    chat_history_conversations_collection: str = "conversations"
    chat_history_messages_collection: str = "messages"

    webex_bot_token: SecretStr | None = None
    webex_webhook_secret: SecretStr | None = None
    webex_bot_public_url: Url | None = None
    webex_api_base: Url = "https://webexapis.com/v1"
    webex_http_timeout_seconds: Seconds = 15

    @model_validator(mode="before")
    @classmethod
    def _blank_means_unset(cls, values: dict[str, object]) -> dict[str, object]:
        """Helm renders every key, so an empty one must mean the default."""
        return {name: value for name, value in values.items() if str(value).strip()}

    @field_validator("log_level")
    @classmethod
    def _known_level(cls, level: str) -> str:
        return level.upper() if level.upper() in logging.getLevelNamesMapping() else "INFO"

    @field_validator("cors_origins")
    @classmethod
    def _named_origins(cls, origins: list[str]) -> list[str]:
        if "*" in origins:
            raise ValueError("* would let any site act as a signed-in user; name the origins")
        return origins

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        exchange = [f"dynamic_agents_oauth2_{part}" for part in ("token_url", "client_id", "client_secret")]
        needs = dict.fromkeys(exchange, exchange) | {
            "notify_email_domains": ["smtp_host"],
            "smtp_host": ["smtp_from"],
            "smtp_username": ["smtp_password"],
            "oidc_issuer": ["oidc_audience"],
            "oidc_service_accounts": ["oidc_issuer"],
            "webex_bot_token": ["webex_bot_public_url"],
            "service_bus_enabled": ["service_bus_topic", "service_bus_subscription", "service_bus_listeners"],
        }
        for name, companions in needs.items():
            for companion in companions:
                if getattr(self, name) and not getattr(self, companion):
                    raise ValueError(f"{companion.upper()} is required when {name.upper()} is set")
        if self.credential_kms_cmk_id and self.credential_key_file:
            raise ValueError("set CREDENTIAL_KMS_CMK_ID or CREDENTIAL_KEY_FILE, not both")
        # A key that outlived its run would pass for a half-recorded delivery, and a redelivery would run again.
        if self.run_retention_days and self.run_retention_days <= self.trigger_instance_ttl_days:
            raise ValueError("RUN_RETENTION_DAYS must be more than TRIGGER_INSTANCE_TTL_DAYS")
        if self.service_bus_enabled and bool(self.service_bus_connection_string) == bool(self.service_bus_namespace):
            raise ValueError("set one of SERVICE_BUS_CONNECTION_STRING and SERVICE_BUS_NAMESPACE")
        if self.public_port == self.port:
            raise ValueError("PUBLIC_PORT must differ from PORT")
        if self.api_metrics_port and self.api_metrics_port in (self.port, self.public_port):
            raise ValueError("API_METRICS_PORT must differ from PORT and PUBLIC_PORT")
        return self


def reveal(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


def read_environment() -> dict[str, str]:
    """The environment over `.env`, with names in upper case. As with settings, a blank value is no value."""
    try:
        from_file = dotenv_values(".env", encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise CannotStart(_NOT_UTF8) from None
    except OSError as error:
        raise CannotStart(f".env cannot be read: {error.strerror}") from None
    given = [*from_file.items(), *os.environ.items()]
    # What is no setting keeps its own spelling too, for `key_env` and for the programs that we start.
    others = {name: value for name, value in given if not (name.isupper() or name.lower() in Settings.model_fields)}
    named = {name.upper(): value for name, value in given} | others
    return {name: value for name, value in named.items() if value and value.strip()}


def export_environment() -> dict[str, str]:
    """Also puts what `.env` adds into this process's environment, where libraries look for AWS_*, proxies and such."""
    given = read_environment()
    try:
        for name, value in given.items():
            os.environ.setdefault(name, value)
    except ValueError:  # a NUL, of which UTF-16 is full
        raise CannotStart(_NOT_UTF8) from None
    return given


def load_settings(environment: Mapping[str, str] | None = None) -> Settings:
    """From this process's environment, or from the one that a child is about to be given."""
    given = export_environment() if environment is None else environment
    try:
        return Settings.model_validate({name.lower(): value for name, value in given.items()})
    except ValidationError as error:
        raise CannotStart(explain(error.errors(), spell=str.upper)) from None
