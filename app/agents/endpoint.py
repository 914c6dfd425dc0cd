"""What all clients share: sending a request as the owner, and telling from a failure how far the call got."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import httpx
import structlog

from app.agents.answers import AgentResponse, Refusals
from app.agents.bodies import read_refusal
from app.agents.http import NEVER_SENT, THROUGH_PROXY, kind_of
from app.agents.interface import AgentCall, BeforeSend, CallError, Ending, Outcome, Owner, go_ahead
from app.agents.refusals import error_in, outcome_of_refusal
from app.agents.sse import MAX_EVENT_BYTES, EndlessEvent
from app.agents.text import as_sentences
from app.agents.tokens import OwnerTokens

MAX_CONNECT_SECONDS = 10.0

log = structlog.get_logger()


@dataclass(frozen=True)
class Key:
    value: str = field(repr=False)
    header: str | None = None  # otherwise it is a bearer token


@dataclass(frozen=True)
class Request:
    """A POST of `body`, or without one a GET."""

    url: str
    body: Mapping[str, object] | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    """One agent's server. `timeout_seconds` limits silence, not the length of a turn. Redirects are never followed."""

    http: httpx.AsyncClient
    title: str
    url: str
    tokens: OwnerTokens | None = None
    key: Key | None = None
    through_proxy: bool = False
    max_event_bytes: int = MAX_EVENT_BYTES
    timeout_seconds: float
    probe_timeout_seconds: float
    url_setting: str = "its url in AGENTS_FILE"
    timeout_setting: str = "its silence_seconds in AGENTS_FILE"

    def below(self, path: str) -> str:
        """The address of `path`, with the query of `url`, in which Azure wants its API's version."""
        base, mark, query = self.url.partition("?")
        return f"{base}{path}{mark}{query}"

    async def turn(
        self, call: AgentCall, request: Request, read: Callable[[AgentResponse], Awaitable[Outcome]], refusals: Refusals
    ) -> Outcome:
        """Sends the request that sets the agent to work, and has a successful answer read."""
        try:
            async with self.opened(call, request) as answer:
                if not answer.response.is_success:
                    return refusals(answer, await read_refusal(answer.response))
                with self.reading():
                    return await read(answer)
        except CallError as failure:
            return failure.outcome

    @asynccontextmanager
    async def opened(self, call: AgentCall, request: Request) -> AsyncIterator[AgentResponse]:
        """Sends the request that sets the agent to work. Raises `CallError` if there is no response."""
        if call.owner.scope and not self.tokens:
            raise CallError(Ending.FAILED, "The step sets a scope, but there is no token exchange to narrow.")
        if call.fresh_token and self.tokens:
            self.tokens.forget(call.owner)
        if call.traceparent:
            request = replace(request, headers={**request.headers, "traceparent": call.traceparent})
        try:
            answer = await self._ask(call.owner, request, call.before_send)
        except NEVER_SENT as error:
            raise CallError(Ending.UNAVAILABLE, f"{self.title} cannot be reached ({kind_of(error)}).") from None
        except httpx.UnsupportedProtocol:
            raise CallError(Ending.FAILED, f"{self.url_setting} is not an http or https URL.") from None
        except httpx.HTTPError as error:
            raise CallError.of(self._lost(error)) from None
        async with aclosing(answer.response):
            yield answer

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Raises `CallError` for a body that breaks off. By now, no error proves that the agent did not start."""
        try:
            yield
        except EndlessEvent:
            raise CallError(Ending.UNKNOWN, "The agent sent an event that did not end.") from None
        except httpx.HTTPError as error:
            raise CallError.of(self._lost(error)) from None

    async def look_up(self, owner: Owner, request: Request, refusals: Refusals) -> tuple[AgentResponse, dict[str, Any]]:
        """For a quick request that starts no work, and so is always safe to repeat. Raises `CallError`."""
        answer, body = await self.fetch(owner, request)
        if answer.response.is_success:
            return answer, body
        outcome = refusals(answer, body)
        raise CallError.of(replace(outcome, ending=Ending.UNAVAILABLE) if outcome.ending is Ending.UNKNOWN else outcome)

    async def fetch(self, owner: Owner, request: Request) -> tuple[AgentResponse, dict[str, Any]]:
        """Like `look_up`, but leaves the status to the caller."""
        try:
            async with asyncio.timeout(self.probe_timeout_seconds):
                answer = await self._ask(owner, request)
                async with aclosing(answer.response) as response:
                    return answer, await (answer.whole() if response.is_success else read_refusal(response))
        except (httpx.HTTPError, TimeoutError) as error:
            raise CallError(Ending.UNAVAILABLE, f"{self.title} did not answer ({kind_of(error)}).") from None

    async def stop(self, call: AgentCall, request: Request) -> None:
        try:
            await self.look_up(call.owner, request, self.refusal)
        except CallError as failure:
            log.warning("agent_cancel_failed", conversation_id=call.conversation_id, ending=failure.outcome.ending)

    def refusal(self, answer: AgentResponse, body: Mapping[str, Any]) -> Outcome:
        """The usual `Refusals`."""
        return outcome_of_refusal(answer.response, body, self.explain(answer, body))

    def explain(self, answer: AgentResponse, body: Mapping[str, Any]) -> str:
        """A status that is not a success, in the server's words and with our advice."""
        status = answer.response.status_code
        sentences = [f"{self.title} answered HTTP {status}.", answer.quote(error_in(body))]
        if status in (401, 403):
            sentences.append("Check its key_env or owner_token in AGENTS_FILE.")
        elif status in (404, 405):
            sentences.append(f"Check {self.url_setting}.")
        elif status < 400:
            sentences.append(f"Redirects are not followed: check {self.url_setting}.")
        return as_sentences(*sentences)

    def silent(self) -> Outcome:
        reason = f"The agent sent nothing for {self.timeout_seconds:g} s ({self.timeout_setting})."
        return Outcome(Ending.UNKNOWN, reason)

    def unreadable(self, answer: AgentResponse, lacking: str) -> Outcome:
        reason = f"{self.title} answered HTTP {answer.response.status_code} without {lacking}."
        return Outcome(Ending.UNKNOWN, f"{reason} Check {self.url_setting}, and any proxy on the way.")

    def _lost(self, error: httpx.HTTPError) -> Outcome:
        if isinstance(error, httpx.TimeoutException):
            return self.silent()
        return Outcome(Ending.UNKNOWN, "The connection broke before the agent had finished.")

    async def _ask(self, owner: Owner, request: Request, before_send: BeforeSend = go_ahead) -> AgentResponse:
        """A 401 comes before any work, so a fresh token is given one try."""
        answer = await self._send(owner, request, before_send)
        if answer.response.status_code == 401 and self.tokens:
            await answer.response.aclose()
            answer = await self._send(owner, request, before_send)
        return answer

    async def _send(self, owner: Owner, request: Request, before_send: BeforeSend) -> AgentResponse:
        key = Key(await self.tokens.token_for(owner)) if self.tokens else self.key
        headers = {"Accept": "application/json", "Content-Type": "application/json", **request.headers}
        if key:
            headers |= {key.header: key.value} if key.header else {"Authorization": f"Bearer {key.value}"}
        built = self.http.build_request(
            "POST" if request.body else "GET",
            request.url,
            content=json.dumps(request.body) if request.body else None,
            headers=headers,
            timeout=httpx.Timeout(self.timeout_seconds, connect=min(self.timeout_seconds, MAX_CONNECT_SECONDS)),
            extensions={THROUGH_PROXY: self.through_proxy},
        )
        await before_send()
        # An empty Auth keeps credentials in the URL from replacing the owner's token.
        response = await self.http.send(built, stream=True, auth=httpx.Auth() if key else httpx.USE_CLIENT_DEFAULT)
        if response.status_code == 401 and self.tokens and key:
            self.tokens.drop(owner, key.value)
        return AgentResponse(response, key.value if key else None, self.max_event_bytes)
