"""Which agent a name means, and who may use it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from app.agents.interface import Agent, AgentCall, Ending, Outcome, Owner, Probe
from app.agents.named.file import AgentEntry
from app.agents.transcript import Transcript


@dataclass(frozen=True)
class NamedAgent:
    entry: AgentEntry
    client: Agent


@dataclass(frozen=True)
class Directory:
    """An `Agent` that passes each call on. A name that the operator has not listed goes to `others`."""

    named: Mapping[str, NamedAgent]
    others: Agent
    other_names: Collection[str] | None = None  # all that `others` answers to, where that is known

    def open_to(self, email: str) -> dict[str, AgentEntry]:
        return {name: agent.entry for name, agent in self.named.items() if agent.entry.allows(email)}

    async def run(self, call: AgentCall, transcript: Transcript) -> Outcome:
        if reason := self._why_denied(call.agent_id, call.owner):
            return Outcome(Ending.REVOKED, f"{reason} Ask the operator for access, then enable the task again.")
        if reason := self._why_unknown(call.agent_id, call.owner):
            return Outcome(Ending.FAILED, reason)
        if call.briefing and call.agent_id in self.named:  # Dynamic Agents briefs its agents itself
            call = replace(call, message=f"{call.message}\n\n{call.briefing}")
        return await self._client(call.agent_id).run(call, transcript)

    async def rejoin(self, call: AgentCall, transcript: Transcript) -> Outcome | None:
        """An owner who has lost access meanwhile gets nothing more from the agent."""
        if self._why_denied(call.agent_id, call.owner):
            return None
        return await self._client(call.agent_id).rejoin(call, transcript)

    async def cancel(self, call: AgentCall) -> None:
        """Needs no permission: work that has begun should stop, above all if its owner has lost access."""
        await self._client(call.agent_id).cancel(call)

    async def probe(self, agent_id: str, owner: Owner) -> Probe:
        if reason := self._why_denied(agent_id, owner) or self._why_unknown(agent_id, owner):
            return Probe(False, reason)
        return await self._client(agent_id).probe(agent_id, owner)

    def _client(self, name: str) -> Agent:
        return self.named[name].client if name in self.named else self.others

    def _why_unknown(self, name: str, owner: Owner) -> str | None:
        if self.other_names is None or name in self.named or name in self.other_names:
            return None
        choice = ", ".join(sorted({*self.other_names, *self.open_to(owner.email)}))
        return f"There is no agent '{name}'. You can use: {choice}."

    def _why_denied(self, name: str, owner: Owner) -> str | None:
        if name in self.named and not self.named[name].entry.allows(owner.email):
            return f"AGENTS_FILE does not allow this task's owner to use agent '{name}'."
        return None
