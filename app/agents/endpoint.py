"""What all clients share: sending a request as the owner, and telling from a failure how far the call got."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import httpx
import structlog

from app.agents.answers import Answer, Refusals, error_in, outcome_of_status
from app.agents.bodies import read_refusal
from app.agents.http import NEVER_SENT, THROUGH_PROXY, kind_of
from app.agents.interface import AgentCall, Ending, Outcome, Owner, Setback
from app.agents.sse import EndlessEvent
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
    timeout_seconds: float
    probe_timeout_seconds: float
    url_setting: str = "its url in AGENTS_FILE"
    timeout_setting: str = "its silence_seconds in AGENTS_FILE"

    async def turn(
        self, call: AgentCall, request: Request, read: Callable[[Answer], Awaitable[Outcome]], refusals: Refusals
    ) -> Outcome:
        """Sends the request that sets the agent to work, and has a successful answer read."""
        if call.owner.scope and not self.tokens:
            return Outcome(Ending.FAILED, "The step sets a scope, but there is no token exchange to narrow.")
        if call.fresh_token and self.tokens:
            self.tokens.forget(call.owner)
        if call.traceparent:
            request = replace(request, headers={**request.headers, "traceparent": call.traceparent})
        try:
            async with self._ask(call.owner, request) as answer:
                return await self._read_turn(answer, read, refusals)
        except Setback as setback:
            return setback.outcome
        except NEVER_SENT as error:
            return Outcome(Ending.UNAVAILABLE, f"{self.title} cannot be reached ({kind_of(error)}).")
        except httpx.UnsupportedProtocol:
            return Outcome(Ending.FAILED, f"{self.url_setting} is not an http or https URL.")
        except httpx.HTTPError as error:
            return self._lost(error)

    async def look_up(self, owner: Owner, request: Request, refusals: Refusals) -> tuple[Answer, dict[str, Any]]:
        """For a quick request that starts no work, and so is always safe to repeat. Raises `Setback`."""
        try:
            async with asyncio.timeout(self.probe_timeout_seconds), self._ask(owner, request) as answer:
                if answer.response.is_success:
                    return answer, await answer.whole()
                outcome = refusals(answer, await read_refusal(answer.response))
        except (httpx.HTTPError, TimeoutError) as error:
            raise Setback(Ending.UNAVAILABLE, f"{self.title} did not answer ({kind_of(error)}).") from None
        raise Setback(Ending.UNAVAILABLE if outcome.ending is Ending.UNKNOWN else outcome.ending, outcome.reason)

    async def stop(self, call: AgentCall, request: Request) -> None:
        try:
            await self.look_up(call.owner, request, self.refusal)
        except Setback as setback:
            log.warning("agent_cancel_failed", conversation_id=call.conversation_id, ending=setback.outcome.ending)

    def refusal(self, answer: Answer, body: Mapping[str, Any]) -> Outcome:
        """The usual `Refusals`. A complaint about credentials is not quoted, since some repeat a part of the key."""
        status = answer.response.status_code
        if status in (401, 403):
            advice = "Check its key_env or owner_token in AGENTS_FILE."
        else:
            advice = answer.quote(error_in(body)) or (f"Check {self.url_setting}." if status in (404, 405) else "")
        return outcome_of_status(status, f"{self.title} answered HTTP {status}.", advice, self.url_setting)

    def silent(self) -> Outcome:
        reason = f"The agent sent nothing for {self.timeout_seconds:g} s ({self.timeout_setting})."
        return Outcome(Ending.UNKNOWN, reason)

    def unreadable(self, answer: Answer, lacking: str) -> Outcome:
        reason = f"{self.title} answered HTTP {answer.response.status_code} without {lacking}."
        return Outcome(Ending.UNKNOWN, f"{reason} Check {self.url_setting}, and any proxy on the way.")

    async def _read_turn(
        self, answer: Answer, read: Callable[[Answer], Awaitable[Outcome]], refusals: Refusals
    ) -> Outcome:
        """Raises no transport error: once there is a response, none of them proves that the agent did not start."""
        if not answer.response.is_success:
            return refusals(answer, await read_refusal(answer.response))
        try:
            return await read(answer)
        except EndlessEvent:
            return Outcome(Ending.UNKNOWN, "The agent sent an event that did not end.")
        except httpx.HTTPError as error:
            return self._lost(error)

    def _lost(self, error: httpx.HTTPError) -> Outcome:
        if isinstance(error, httpx.TimeoutException):
            return self.silent()
        return Outcome(Ending.UNKNOWN, "The connection broke before the agent had finished.")

    @asynccontextmanager
    async def _ask(self, owner: Owner, request: Request) -> AsyncIterator[Answer]:
        """A 401 comes before any work, so a fresh token is given one try."""
        answer = await self._send(owner, request)
        if answer.response.status_code == 401 and self.tokens:
            await answer.response.aclose()
            answer = await self._send(owner, request)
        async with aclosing(answer.response):
            yield answer

    async def _send(self, owner: Owner, request: Request) -> Answer:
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
        # An empty Auth keeps credentials in the URL from replacing the owner's token.
        response = await self.http.send(built, stream=True, auth=httpx.Auth() if key else httpx.USE_CLIENT_DEFAULT)
        if response.status_code == 401 and self.tokens and key:
            self.tokens.drop(owner, key.value)
        return Answer(response, key.value if key else None)
