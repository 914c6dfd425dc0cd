"""Builds the client for a model in `AGENTS_FILE`. Each host's SDK is large, so only its own is imported."""

from dataclasses import replace

from app.agents.agents_file import AgentEntry
from app.agents.endpoint import AgentEndpoint
from app.agents.models.client import ChatModel
from app.agents.models.host import Host
from app.kit.errors import CannotStart

EXTRAS = ("bedrock", "gemini")


def build_model(entry: AgentEntry, endpoint: AgentEndpoint) -> ChatModel:
    try:
        host = _host(entry, endpoint)
    except ImportError:
        if entry.protocol not in EXTRAS:
            raise
        raise CannotStart(f"{endpoint.title} needs the extra `autonomous-agents[{entry.protocol}]`") from None
    if (key := endpoint.key) and host.key_header:
        bearer = (key.header or "").lower() == "authorization"  # as some gateways want it
        host.endpoint = replace(endpoint, key=replace(key, header=None if bearer else key.header or host.key_header))
    return ChatModel(host, entry.system_prompt, entry.context_tokens)


def _host(entry: AgentEntry, endpoint: AgentEndpoint) -> Host:
    given = endpoint, entry.model or "", entry.parameters
    match entry.protocol:
        case "anthropic":
            from app.agents.models.anthropic import AnthropicHost

            return AnthropicHost(*given)
        case "bedrock":
            from app.agents.models.bedrock import BedrockHost

            return BedrockHost(*given, region=entry.region)
        case "gemini":
            from app.agents.models.gemini import GeminiHost

            return GeminiHost(*given)
    from app.agents.models.openai import AzureHost, OpenAiHost

    return AzureHost(*given) if entry.protocol == "azure" else OpenAiHost(*given)
