"""An agent's card, and the requests that follow from it."""

import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import httpx

from app.agents.a2a.reader import text_of
from app.agents.a2a.wire import RemoteTask
from app.agents.endpoint import AgentEndpoint, Request
from app.agents.http import origin
from app.agents.interface import AgentCall, CallError, Ending
from app.agents.response import EVENT_STREAM
from app.agents.text import shorten

HISTORY_LENGTH = 20  # an agent's answer may be only in its task's history, behind some thinking

_OLD_METHODS = {
    "SendMessage": "message/send",
    "SendStreamingMessage": "message/stream",
    "GetTask": "tasks/get",
    "CancelTask": "tasks/cancel",
}


@dataclass(frozen=True)
class Interface:
    url: str
    old: bool  # A2A 0.3, which names things differently
    streams: bool
    tenant: object = None

    def send(self, call: AgentCall, to: RemoteTask) -> Request:
        """Without a stream, the agent must reply at once, since we need the task's id to cancel it."""
        text = text_of(call.answer) if call.answer else call.message
        ids = {"messageId": call.message_id or str(uuid.uuid4()), "contextId": to.context_id, "taskId": to.task_id}
        message: dict[str, object] = {name: value for name, value in ids.items() if value}
        if call.run_id:
            message["metadata"] = {"run_id": call.run_id}
        if self.old:
            message |= {"kind": "message", "role": "user", "parts": [{"kind": "text", "text": text}]}
        else:
            message |= {"role": "ROLE_USER", "parts": [{"text": text}]}
        if self.streams:
            return self._request("SendStreamingMessage", {"message": message}, f"{EVENT_STREAM}, application/json")
        at_once = {"blocking": False} if self.old else {"returnImmediately": True}
        configuration = {**at_once, "historyLength": HISTORY_LENGTH}
        return self._request("SendMessage", {"message": message, "configuration": configuration})

    def get(self, task_id: str) -> Request:
        return self._request("GetTask", {"id": task_id, "historyLength": HISTORY_LENGTH})

    def cancel(self, task_id: str) -> Request:
        return self._request("CancelTask", {"id": task_id})

    def _request(self, method: str, params: dict[str, object], accept: str = "application/json") -> Request:
        body = {
            "jsonrpc": "2.0",
            "id": str(uuid.uuid4()),
            "method": _OLD_METHODS[method] if self.old else method,
            "params": params | ({"tenant": self.tenant} if self.tenant else {}),
        }
        return Request(self.url, body, {"Accept": accept, "A2A-Version": "0.3" if self.old else "1.0"})


def card_url(endpoint: AgentEndpoint) -> str:
    named = httpx.URL(endpoint.url).path.endswith(".json")
    return endpoint.url if named else endpoint.below("/.well-known/agent-card.json")


def choose_interface(card: Mapping[str, Any], endpoint: AgentEndpoint) -> Interface:
    """Only the origin that the operator named may get a call and its credentials, whatever the card says."""
    offered = list(_interfaces(card))
    if not offered:
        reason = f"{endpoint.title} has no card that offers JSON-RPC for A2A 1.0 or 0.3. Check {endpoint.url_setting}."
        raise CallError(Ending.FAILED, reason)
    for interface in offered:
        if origin(interface.url) == origin(endpoint.url):
            return interface
    elsewhere = shorten(origin(offered[0].url), 200)
    reason = f"{endpoint.title} has a card that points to another origin, {elsewhere}."
    raise CallError(Ending.FAILED, f"{reason} Correct the card, or {endpoint.url_setting}.")


def _interfaces(card: Mapping[str, Any]) -> Iterator[Interface]:
    capabilities = card.get("capabilities")
    streams = isinstance(capabilities, dict) and capabilities.get("streaming") is True
    main = {"url": card.get("url"), "transport": card.get("preferredTransport", "JSONRPC")}
    for entry in [*_listed(card, "supportedInterfaces"), main, *_listed(card, "additionalInterfaces")]:
        match entry:
            case {"protocolBinding": "JSONRPC", "url": str(url)} if _is_url(url):
                version = str(entry.get("protocolVersion") or "1.0")
                if version.startswith(("0.", "1")):
                    yield Interface(url, version.startswith("0."), streams, entry.get("tenant"))
            case {"transport": "JSONRPC", "url": str(url)} if _is_url(url):
                yield Interface(url, True, streams)


def _listed(card: Mapping[str, Any], name: str) -> list[Any]:
    return entries if isinstance(entries := card.get(name), list) else []


def _is_url(text: str) -> bool:
    try:
        return httpx.URL(text).is_absolute_url
    except (httpx.InvalidURL, ValueError):
        return False
