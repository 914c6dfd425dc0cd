"""What all clients share: sending a request as the owner, and telling from a failure how far the call got."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache

import httpx
import structlog

from app.agents.bodies import read_refusal
from app.agents.http import HEADERS, NEVER_SENT, THROUGH_PROXY, kind_of
from app.agents.interface import AgentCall, BeforeSend, CallError, Ending, Outcome, Owner, do_nothing
from app.agents.refusals import error_in, outcome_of_refusal
from app.agents.response import AgentResponse
from app.agents.sse import MAX_EVENT_BYTES
from app.agents.text import as_sentences
from app.agents.tokens import OwnerTokens

MAX_CONNECT_SECONDS = 10.0
BROKEN_CONNECTION = Outcome(Ending.UNKNOWN, "The connection broke before the agent had finished.")
NOTHING_TO_NARROW = Outcome(Ending.FAILED, "The step sets a scope, but there is no token exchange to narrow.")

Classifier = Callable[[AgentResponse], Outcome]
"""Says what a refusal means."""

log = structlog.get_logger()
_USUAL_HEADERS = HEADERS | {"Accept": "application/json", "Content-Type": "application/json"}
_parsed = lru_cache(httpx.URL)


@dataclass(frozen=True)
class Key:
    value: str = field(repr=False)
    header: str | None = None  # otherwise it is a bearer token

    @property
    def as_header(self) -> dict[str, str]:
        return {self.header: self.value} if self.header else {"Authorization": f"Bearer {self.value}"}


@dataclass(frozen=True)
class Request:
    """Unless it names a method, a POST of `body`, or without one a GET."""

    url: str
    body: Mapping[str, object] | bytes | None = None  # JSON
    headers: Mapping[str, str] = field(default_factory=dict)
    method: str | None = None

    @property
    def content(self) -> bytes | None:
        return json.dumps(self.body).encode() if isinstance(self.body, Mapping) else self.body or None


@dataclass(frozen=True, kw_only=True)
class AgentEndpoint:
    """One agent's server. `timeout_seconds` limits silence, not the length of a call. Redirects are never followed."""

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
        """The address of `path`, with the query of `url`, which holds Azure's API version."""
        base, mark, query = self.url.partition("?")
        return f"{base}{path}{mark}{query}"

    async def run(
        self,
        call: AgentCall,
        request: Request,
        read: Callable[[AgentResponse], Awaitable[Outcome]],
        classify: Classifier | None = None,
    ) -> Outcome:
        """Sends the request that starts the agent's work, and passes a successful response to `read`."""
        if call.owner.scope and not self.tokens:
            return NOTHING_TO_NARROW
        try:
            async with self.open(call, request) as response:
                return await read(response) if response.http.is_success else (classify or self._classify)(response)
        except CallError as error:
            return error.outcome

    @asynccontextmanager
    async def open(self, call: AgentCall, request: Request) -> AsyncIterator[AgentResponse]:
        """Like `run`, but leaves the status and the scope to the caller. Raises `CallError`."""
        if call.fresh_token and self.tokens:
            self.tokens.forget(call.owner)
        if call.traceparent:
            request = replace(request, headers={**request.headers, "traceparent": call.traceparent})
        with self.classifying_errors():
            try:
                response = await self._send(call.owner, request, call.before_send)
            except NEVER_SENT as error:
                raise CallError(Ending.UNAVAILABLE, f"{self.title} cannot be reached ({kind_of(error)}).") from None
            async with aclosing(response.http):
                yield response

    @contextmanager
    def classifying_errors(self) -> Iterator[None]:
        """Once a request is sent, no error proves that the agent did not start."""
        try:
            yield
        except httpx.TimeoutException:
            raise CallError.of(self.silent()) from None
        except httpx.HTTPError:
            raise CallError.of(BROKEN_CONNECTION) from None

    async def look_up(self, owner: Owner, request: Request, classify: Classifier | None = None) -> AgentResponse:
        """Makes a quick request that starts no work, and so is always safe to repeat. Raises `CallError`."""
        response = await self.fetch(owner, request)
        if response.http.is_success:
            return response
        outcome = (classify or self._classify)(response)
        raise CallError.of(replace(outcome, ending=Ending.UNAVAILABLE) if outcome.ending is Ending.UNKNOWN else outcome)

    async def fetch(self, owner: Owner, request: Request) -> AgentResponse:
        """Like `look_up`, but leaves the status to the caller."""
        try:
            async with asyncio.timeout(self.probe_timeout_seconds):
                response = await self._send(owner, request)
                async with aclosing(response.http):
                    if response.http.is_success:
                        await response.read()
                    return response
        except (httpx.HTTPError, TimeoutError) as error:
            raise CallError(Ending.UNAVAILABLE, f"{self.title} did not answer ({kind_of(error)}).") from None

    async def cancel(self, call: AgentCall, request: Request) -> None:
        try:
            await self.look_up(call.owner, request)
        except CallError as error:
            log.warning("agent_cancel_failed", conversation_id=call.conversation_id, ending=error.outcome.ending)

    def explain(self, response: AgentResponse) -> str:
        """A refusal in the server's words, with our advice."""
        status = response.http.status_code
        sentences = [f"{self.title} answered HTTP {status}.", response.quote(error_in(response.body))]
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

    def unreadable(self, response: AgentResponse, lacking: str) -> Outcome:
        reason = f"{self.title} answered HTTP {response.http.status_code} without {lacking}."
        return Outcome(Ending.UNKNOWN, f"{reason} Check {self.url_setting}, and any proxy on the way.")

    def _classify(self, response: AgentResponse) -> Outcome:
        return outcome_of_refusal(response.http, response.body, self.explain(response))

    async def _send(self, owner: Owner, request: Request, before_send: BeforeSend = do_nothing) -> AgentResponse:
        response = await self.send_once(owner, request, before_send)
        if response.http.status_code == 401 and self.tokens:  # no work has begun, so a fresh token gets one try
            response = await self.send_once(owner, request, before_send)
        return response

    async def send_once(self, owner: Owner, request: Request, before_send: BeforeSend = do_nothing) -> AgentResponse:
        """Raises httpx's errors, and `CallError` if there is no token. The caller closes a successful response."""
        key = Key(await self.tokens.token_for(owner)) if self.tokens else self.key
        headers = {**_USUAL_HEADERS, **request.headers}
        if key:
            headers |= key.as_header
        timeout = httpx.Timeout(self.timeout_seconds, connect=min(self.timeout_seconds, MAX_CONNECT_SECONDS))
        built = httpx.Request(  # the client's `build_request` is slow, merging much that we never set
            request.method or ("POST" if request.body else "GET"),
            _parsed(request.url),
            content=request.content,
            headers=headers,
            extensions={"timeout": timeout.as_dict(), THROUGH_PROXY: self.through_proxy},
        )
        await before_send()
        # An empty Auth keeps credentials in the URL from replacing the owner's token.
        sent = await self.http.send(built, stream=True, auth=httpx.Auth() if key else httpx.USE_CLIENT_DEFAULT)
        if sent.status_code == 401 and self.tokens and key:
            self.tokens.forget(owner, key.value)
        refusal = {} if sent.is_success else await read_refusal(sent)
        return AgentResponse(sent, key.value if key else None, self.max_event_bytes, refusal)
