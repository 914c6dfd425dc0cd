import re
import subprocess
import sys

import pytest

from app.agents.agents_file import AgentEntry, read_agents_file
from app.agents.directory import build_agents
from app.dev.agents import ModelEndpoint, write_agents_file
from app.kit.errors import CannotStart
from app.kit.settings import load_settings
from tests.support.paths import ROOT

DOCS = ROOT / "docs/reference/agents.md"
ENTRY = "agents:\n  a:\n    protocol: a2a\n    url: http://127.0.0.1:1\n    allow: everyone\n"

MODEL = ENTRY.replace("a2a", "openai")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "agents.yaml"


@pytest.mark.parametrize(
    ("email", "names"),
    [
        ("Lead@Example.com", ["llama", "hosted", "reviewer"]),
        ("owner@example.com", ["llama", "hosted"]),
        ("owner@sub.example.com", ["llama"]),
        ("example.com", ["llama"]),
    ],
)
def test_the_documented_file_says_who_may_use_what_even_as_windows_saves_it(file, email, names):
    (example,) = re.findall(r"```yaml\n(agents:.*?)```", DOCS.read_text(), re.S)
    file.write_text(example, encoding="utf-8-sig", newline="\r\n")
    assert [name for name, entry in read_agents_file(file).agents.items() if entry.allows(email)] == names


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (ENTRY.replace("allow", "alow"), "agents.a.alow"),
        (ENTRY.replace("everyone", "[]"), "agents.a.allow: is required"),
        (ENTRY.replace("everyone", "admins"), "must be an email, a domain, group:NAME or everyone"),
        (ENTRY.replace("//", "//user:s3cret@"), "a key goes in key_env"),
        (ENTRY.replace(":1\n", ":1?api-version=1&key=s3cret\n"), "a key goes in key_env"),
        (ENTRY.replace("  a:", "  a b:"), "agents.a b"),
        (ENTRY + "    allow: [s3cret@example.com]", "the key allow on line"),
        (ENTRY + "  a: {}", "the key a on line"),
        (ENTRY + "    tools: {notes: {read: get}}", "tools is only for a model"),
        (MODEL + "    tools: {notes: {read: get}}", "agents.a.tools.notes: is not in tool_servers, which has none"),
        (MODEL + "    tools: [notes]", "agents.a.tools: must be a mapping of tool servers to their grants"),
        (MODEL + "    tools: {notes: [get]}", "agents.a.tools.notes: must be a mapping of read, write or ask"),
        (MODEL + "    tools: {s3cret: {read: [*]}}", "on line 6: expected alphabetic or numeric character"),
        (MODEL + "    api_key: s3cret", "agents.a.api_key: there is no such field. Put the key in an environment"),
        (ENTRY + "mcpServers: {n: {command: x}}", "mcpServers: there is no such field. Did you mean tool_servers?"),
        (ENTRY + "tool_servers: {n: {command: x, args: [s3cret]}}", "n.args: there is no such field. Give the program"),
        (ENTRY + "tool_servers: {n: {command: x s3cret}}", "n.command: must be a list of the program and its"),
        (ENTRY + "tool_servers: {n: {command: [x, 2]}}", "each as text"),
        (ENTRY + "tool_servers: {n: {command: [x], env: {A: s3cret}}}", "n.env: must be a list of variables' names"),
        (ENTRY + "tool_servers: {n: {type: http, headers: {A: s3cret}}}", "name that in key_env"),
        (MODEL + "    tools: {notes: {reed: get}}", "agents.a.tools.notes.reed"),
        (MODEL + "    tools: {notes: {ask: ['merge_(pr|mr)']}}", "must be a tool's name"),
        (ENTRY + "tool_servers: {a.b: {command: [x]}}", "must be 1 to 32 letters"),
        (ENTRY + "tool_servers: {n: {env: [A]}}", "give either url or command"),
        (ENTRY + "tool_servers: {n: {command: [x], env: [A=s3cret]}}", "must be an environment variable's name"),
        (ENTRY + "tool_servers: {n: {command: [x], key_env: K}}", "only for a url"),
        (ENTRY + "tool_servers: {n: {url: 'http://u:s3cret@127.0.0.1:1'}}", "a key goes in key_env"),
        (ENTRY + "tool_servers: {n: {url: 'http://127.0.0.1:1', key_env: K}}", "tool_servers.n.key_env: the "),
        (ENTRY + "    model: small", "model is only for a model"),
        (ENTRY + "    key_env: s3cret", "agents.a.key_env: the environment variable that it names is not set"),
        (ENTRY + "    owner_token: {audience: a}", "needs DYNAMIC_AGENTS_OAUTH2_TOKEN_URL"),
        (ENTRY + "    owner_token: {audience: a}\n    key_env: K", "not both"),
        (ENTRY.replace("a2a", "openai") + "    model: 3.10", "agents.a.model"),
        (ENTRY.replace("url: http://127.0.0.1:1", ""), "protocol a2a needs a url"),
        (ENTRY.replace("a2a", "openai").replace("url: http://127.0.0.1:1", ""), "give a url, or a key_env"),
        (ENTRY.replace("a2a", "anthropic"), "needs a model"),
        (ENTRY.replace("a2a", "bedrock") + "    model: m", "needs a region"),
        (ENTRY.replace("a2a", "bedrock") + "    model: m\n    region: example.com/", "must be an AWS region"),
        (ENTRY + "    region: us-east-1", "only for protocol bedrock"),
    ],
)
def test_a_bad_file_stops_the_start_with_one_line_and_no_secret(file, http, text, named):
    file.write_text(text)
    settings = load_settings({"MONGODB_URI": "m", "MONGODB_DATABASE": "d", "AGENTS_FILE": str(file)})
    with pytest.raises(CannotStart, match=r"^AGENTS_FILE[^\n]*$") as failure:
        build_agents(settings, http, {})
    assert named in str(failure.value)
    assert "s3cret" not in str(failure.value)


@pytest.mark.parametrize("url", ["http://127.0.0.1:11434", "http://127.0.0.1:11434/v1/"])
def test_dev_names_its_model_in_a_file_that_holds_no_key(tmp_path, url):
    file = write_agents_file(tmp_path, None, ModelEndpoint(url, "small").entry({"MODEL_API_KEY": "s3cret"}))
    entry = read_agents_file(file).agents["model"]
    assert (entry.url, entry.model, entry.key_env) == ("http://127.0.0.1:11434/v1", "small", "MODEL_API_KEY")
    assert "s3cret" not in file.read_text()


@pytest.mark.parametrize(
    ("url", "name", "fields"),
    [
        (None, "anthropic:claude", ("anthropic", "https://api.anthropic.com", "claude")),
        (None, "bedrock:nova-v1:0", ("bedrock", "https://bedrock-runtime.eu-west-1.amazonaws.com", "nova-v1:0")),
        ("http://127.0.0.1:1", "azure:gpt", ("azure", "http://127.0.0.1:1/openai/v1", "gpt")),
        ("http://127.0.0.1:1", "llama3.2:1b", ("openai", "http://127.0.0.1:1/v1", "llama3.2:1b")),
    ],
)
def test_dev_takes_the_host_from_the_models_name(tmp_path, url, name, fields):
    given = ModelEndpoint(url, name).entry({"MODEL_API_KEY": "s3cret", "AWS_REGION": "eu-west-1"})
    entry = read_agents_file(write_agents_file(tmp_path, None, given)).agents["model"]
    assert (entry.protocol, entry.url, entry.model) == fields


@pytest.mark.parametrize(
    ("url", "name", "why"),
    [
        ("localhost:11434", None, "--model-url: must be an http"),
        (None, "llama3.2:1b", "give --model-url"),
        (None, "anthropic:claude", "MODEL_API_KEY"),
        (None, "bedrock:nova", "AWS_REGION"),
    ],
)
def test_dev_says_what_a_model_lacks(url, name, why):
    with pytest.raises(CannotStart, match=why):
        ModelEndpoint(url, name).entry({})


@pytest.mark.parametrize(
    ("protocol", "given", "url"),
    [
        ("openai", None, "https://api.openai.com/v1"),
        ("gemini", None, "https://generativelanguage.googleapis.com"),
        ("gemini", "https://example.com/v1beta/", "https://example.com"),
        ("anthropic", "https://example.com/anthropic/v1/messages", "https://example.com/anthropic"),
        ("azure", "https://example.com/openai/v1/", "https://example.com/openai/v1"),
        ("azure", "https://example.com?api-version=1", "https://example.com/openai/deployments/m?api-version=1"),
    ],
)
def test_a_hosts_url_has_a_default_and_can_be_given_as_the_host_shows_it(protocol, given, url):
    assert AgentEntry(protocol=protocol, url=given, model="m", key_env="KEY", allow="everyone").url == url


def test_the_documented_models_are_valid(file):
    (example,) = re.findall(r"```yaml\n(agents:.*?)```", DOCS.with_name("models.md").read_text(), re.S)
    file.write_text(example)
    assert [entry.protocol for entry in read_agents_file(file).agents.values()] == ["anthropic", "azure", "bedrock"]


def test_a_key_may_replace_one_that_was_merged_in(file):
    file.write_text(ENTRY.replace("  a:", "  a: &a") + "  b: {<<: *a, allow: [example.com]}")
    assert [entry.allows("owner@example.org") for entry in read_agents_file(file).agents.values()] == [True, False]


@pytest.mark.parametrize(
    ("protocol", "imported"),
    [
        ("a2a", "[]"),
        ("openai\n    model: m", "['openai', 'pydantic_ai']"),
        ("anthropic\n    model: m", "['anthropic', 'pydantic_ai']"),
    ],
)
def test_the_model_library_is_imported_only_for_a_model(file, protocol, imported):
    file.write_text(ENTRY.replace("a2a", protocol))
    program = f"""
import sys, api, worker, app.cli.main, app.dev.dev, app.dev.demo_agent
from app.agents.directory import build_agents
from app.kit.settings import load_settings
build_agents(load_settings(dict(MONGODB_URI="m", MONGODB_DATABASE="d", AGENTS_FILE={str(file)!r})), None, dict())
print(sorted(sys.modules.keys() & ["anthropic", "authlib", "google.genai", "mcp", "openai", "pydantic_ai"]))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True, cwd=DOCS.parents[1]).strip() == imported
