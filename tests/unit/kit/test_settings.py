import os
import re
from urllib.request import getproxies_environment

import pytest

from app.kit.errors import CannotStart
from app.kit.settings import Settings, load_settings, read_environment
from app.senders.providers import enabled_providers
from tests.support.paths import ROOT

REFERENCE = (ROOT / "docs/reference/configuration.md").read_text()


@pytest.fixture
def load(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def with_environment(**variables):
        monkeypatch.setattr(os, "environ", {"MONGODB_URI": "mongodb://db", "MONGODB_DATABASE": "caipe"} | variables)
        return load_settings()

    return with_environment


def test_blank_means_the_default_and_names_take_any_case(load):
    settings = load(PORT="", WEBEX_BOT_TOKEN="  ", DYNAMIC_AGENTS_URL="", log_level="debug", UNKNOWN="ignored")
    assert (settings.port, settings.webex_bot_token, settings.dynamic_agents_url, settings.log_level) == (
        8002,
        None,
        None,
        "DEBUG",
    )


@pytest.mark.parametrize(
    "origins", ["https://a.example, https://b.example", ' ["https://a.example","https://b.example"]']
)
def test_a_list_is_commas_or_json(load, origins):
    assert load(AUTONOMOUS_CORS_ORIGINS=origins).cors_origins == ["https://a.example", "https://b.example"]


def test_a_dotenv_file_saved_on_windows_is_read(load, tmp_path):
    (tmp_path / ".env").write_bytes("PORT=9000\r\nAUTH_MODE=proxy\r\n".encode("utf-8-sig"))
    assert (load().port, load().auth_mode) == (9000, "proxy")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_dotenv_file_that_is_not_utf8_is_named(load, tmp_path, encoding):
    (tmp_path / ".env").write_bytes("# für uns\nPORT=9000\n".encode(encoding))
    for read in (load, read_environment):
        with pytest.raises(CannotStart, match=r"\.env is not UTF-8"):
            read()


def test_the_environment_wins_over_the_file_in_any_case_and_other_programs_keep_their_names(load, tmp_path):
    (tmp_path / ".env").write_text("PORT=1\nhost=file\nmy_key=k\nMETRICS_PORT=3\n")
    settings = load(port="2", HOST="shell", http_proxy="p", METRICS_PORT="")
    assert (settings.port, settings.host, settings.metrics_port) == (2, "shell", None)
    read = read_environment()
    assert [read.get(name) for name in ("PORT", "HOST", "port", "host")] == ["2", "shell", None, None]
    assert [read[name] for name in ("my_key", "MY_KEY", "http_proxy")] == ["k", "k", "p"]


def test_libraries_find_their_own_variables_of_the_file_in_the_environment(load, tmp_path):
    (tmp_path / ".env").write_text("AWS_REGION=eu-west-1\nAZURE_CLIENT_ID=file\nhttps_proxy=http://127.0.0.1:1\n")
    load(AZURE_CLIENT_ID="shell")
    assert (os.environ["AWS_REGION"], os.environ["AZURE_CLIENT_ID"]) == ("eu-west-1", "shell")
    assert getproxies_environment() == {"https": "http://127.0.0.1:1"}


def test_proxies_and_domains_are_read_as_people_write_them(load):
    settings = load(
        TRUSTED_PROXIES="caipe_ui, ui.caipe.svc., 10.1.0.0/16, fd00::1", OIDC_ELIGIBLE_DOMAINS="@Example.com"
    )
    assert settings.trusted_proxies == ["caipe_ui", "ui.caipe.svc.", "10.1.0.0/16", "fd00::1"]
    assert settings.oidc_eligible_domains == ["example.com"]


def test_a_provider_keeps_the_capitals_that_its_file_gives_it(load, tmp_path):
    (tmp_path / "p.yaml").write_text("providers: {Stripe: {signature: {header: X-Sig}}}")
    assert {"github", "Stripe"} <= enabled_providers(load(WEBHOOK_PROVIDERS_FILE="p.yaml")).keys()
    chosen = load(WEBHOOK_PROVIDERS_FILE="p.yaml", ENABLED_WEBHOOK_PROVIDERS="stripe,GitHub")
    assert list(enabled_providers(chosen)) == ["Stripe", "github"]


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"MONGODB_DATABASE": ""}, "MONGODB_DATABASE"),
        ({"PORT": "eighty"}, "PORT"),
        ({"RUN_RETENTION_DAYS": "7"}, "TRIGGER_INSTANCE_TTL_DAYS"),
        ({"NOTIFY_EMAIL_DOMAINS": "example.com"}, "SMTP_HOST"),
        ({"CORS_ORIGINS": "*"}, "CORS_ORIGINS"),
        ({"CORS_ORIGINS": "[broken"}, "CORS_ORIGINS"),
        ({"DYNAMIC_AGENTS_TIMEOUT_SECONDS": "nan"}, "DYNAMIC_AGENTS_TIMEOUT_SECONDS"),
        ({"DYNAMIC_AGENTS_URL": "user:hunter2@agents:8001"}, "DYNAMIC_AGENTS_URL"),
        ({"DYNAMIC_AGENTS_OAUTH2_CLIENT_SECRET": "hunter2"}, "DYNAMIC_AGENTS_OAUTH2_TOKEN_URL"),
        ({"WEBEX_BOT_TOKEN": "hunter2"}, "WEBEX_BOT_PUBLIC_URL"),
        ({"LOCAL_TOKEN": "hunter2"}, "LOCAL_TOKEN"),
        ({"TEMPORAL_ADDRESS": "https://temporal"}, "TEMPORAL_ADDRESS.* host:port"),
        ({"ENABLED_WEBHOOK_PROVIDERS": "[]"}, "ENABLED_WEBHOOK_PROVIDERS"),
        ({"TRUSTED_PROXIES": "*"}, "TRUSTED_PROXIES"),
        ({"TRUSTED_PROXIES": "10.0.1"}, "TRUSTED_PROXIES"),
        ({"TRUSTED_PROXIES": "10.0.0.256"}, "TRUSTED_PROXIES"),
        ({"TRUSTED_PROXIES": "10.0.0.5/8"}, "TRUSTED_PROXIES"),
        ({"TRUSTED_PROXIES": "caipe-ui:3000"}, "TRUSTED_PROXIES"),
        ({"TRUSTED_PROXIES": "http://hunter2"}, "TRUSTED_PROXIES"),
        ({"OIDC_ELIGIBLE_DOMAINS": "*.example.com"}, "OIDC_ELIGIBLE_DOMAINS"),
        ({"OIDC_ELIGIBLE_DOMAINS": "hunter2@example.com"}, "OIDC_ELIGIBLE_DOMAINS"),
    ],
)
def test_a_wrong_setting_is_named_and_not_quoted(load, variables, named):
    with pytest.raises(CannotStart, match=named) as refusal:
        load(**variables)
    assert "hunter2" not in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_the_reference_lists_every_setting_with_its_default():
    rows = dict(re.findall(r"^\| `([A-Z0-9_]+)` \| (.*?) ?\|", REFERENCE, re.M))
    assert rows.keys() == {name.upper() for name in Settings.model_fields}
    for name, field in Settings.model_fields.items():
        value = ",".join(field.default) if isinstance(field.default, list) else field.default
        default = "required" if field.is_required() else "" if value in (None, "") else f"`{value}`"
        assert rows[name.upper()].lower() == default.lower(), name
