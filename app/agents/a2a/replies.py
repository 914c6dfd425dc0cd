"""What an A2A agent's replies mean."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from app.agents.a2a.artifacts import Artifacts
from app.agents.a2a.wire import Content, News, Status
from app.agents.answers import AgentResponse
from app.agents.interface import Ending, Outcome, asking
from app.agents.questions import Answer, FormField, Question
from app.agents.refusals import BUSY, credit_is_spent, error_in
from app.agents.sse import ServerEvent
from app.agents.transcript import NO_TEXT, Transcript

UNREADABLE = Outcome(Ending.UNKNOWN, "The agent sent a reply that is too large or could not be read.")

_ANSWER = FormField(name="answer", label="Answer", required=True)
_DECLINED = "The person who was asked declined to answer."
_FAILURES = {
    "failed": "The agent's task failed.",
    "rejected": "The agent rejected the task.",
    "canceled": "The task was cancelled at the agent.",
    "auth-required": "The agent wants further credentials, which an unattended run cannot give.",
}


class Bookmark(BaseModel):
    """The agent chooses these ids, so they are kept with the run."""

    context_id: str | None = None
    task_id: str | None = None
    asked: str | None = None  # identifies the status that held a question


def text_of(reply: Answer) -> str:
    return str(reply.values.get(_ANSWER.name)) if reply.approved else _DECLINED


class TaskReader:
    """Writes progress and artifacts into a transcript as they come.

    The answer is the artifacts as they end up, or without any the agent's last message.
    """

    def __init__(self, transcript: Transcript, start: Bookmark) -> None:
        self.task_id: str | None = None  # once the agent has spoken of the task
        self.progress: object = None  # changes when the task does
        self._transcript = transcript
        self._answered = start.asked
        self._bookmark = start
        self._artifacts = Artifacts()
        self._speaking: object = None
        self._last_streamed = ""

    def read_event(self, answer: AgentResponse, event: ServerEvent) -> Outcome | None:
        """A stream with a gap in it cannot be trusted for the answer, so it ends there."""
        if event.name == "ping" or not event.data.strip():
            return None
        return UNREADABLE if event.cut or not (reply := event.json()) else self._read(answer, reply)

    def read_reply(self, answer: AgentResponse, reply: Mapping[str, Any]) -> Outcome | None:
        """Takes a reply that is not part of a stream. The agent may have said more since the last one."""
        self._last_streamed = ""
        return self._read(answer, reply)

    def recall(self, reply: Mapping[str, Any]) -> bool:
        """Takes the artifacts of a task as it stood when it asked, which the stream that continues it leaves out."""
        try:
            self._take_artifacts(News.model_validate(reply.get("result")))
        except ValidationError:
            return False
        return True

    def _read(self, answer: AgentResponse, reply: Mapping[str, Any]) -> Outcome | None:
        """Takes one JSON-RPC reply, and gives an outcome if it ends the turn."""
        if reply.get("error"):
            return answer.reported(error_in(reply), Ending.UNAVAILABLE if self._turned_away(reply) else Ending.FAILED)
        try:
            match reply.get("result"):
                case ({"kind": "message"} as message) | {"message": message}:
                    return self._read_message(Content.model_validate(message))
                case {"statusUpdate": news} | {"artifactUpdate": news} | ({"taskId": _} as news):
                    return self._read_news(answer, News.model_validate(news), whole=False)
                case {"task": news} | ({"id": _} as news):
                    return self._read_news(answer, News.model_validate(news), whole=True)
        except ValidationError:
            return UNREADABLE
        return None

    def _turned_away(self, reply: Mapping[str, Any]) -> bool:
        """Only before there is a task can nothing have been done."""
        code = reply["error"].get("code") if isinstance(reply["error"], dict) else None
        return code in BUSY and not self.task_id and not credit_is_spent(reply)

    def _read_message(self, message: Content) -> Outcome | None:
        if self.task_id:
            self._report(message)
            return None
        self._mark(context_id=message.context_id or self._bookmark.context_id)
        return self._done(str(message))

    def _read_news(self, answer: AgentResponse, news: News, *, whole: bool) -> Outcome | None:
        self.task_id = news.task_id
        self._mark(task_id=news.task_id, context_id=news.context_id or self._bookmark.context_id)
        self._take_artifacts(news)
        if news.artifact and self._artifacts.keep(news.artifact, append=bool(news.append)):
            self._say(news.artifact.id, str(news.artifact), afresh=not news.append)
        if not (status := news.status):
            return None
        self.progress = (status.identity, self._artifacts.size, news.history and news.history[-1].id)
        if whole and status.identity == self._answered:  # the agent has not taken up our answer yet
            return None
        return self._read_status(answer, status, news.last_message or self._last_streamed)

    def _take_artifacts(self, news: News) -> None:
        if news.artifacts:  # all that the task has, in place of what we had
            self._artifacts = Artifacts()
            for artifact in news.artifacts:
                self._artifacts.keep(artifact, append=False)

    def _read_status(self, answer: AgentResponse, status: Status, said_before: str) -> Outcome | None:
        said = str(status.message or "")
        last_message = said if said.strip() else said_before
        if status.state == "completed":
            return self._done(str(self._artifacts) or last_message)
        if status.state == "input-required":
            self._mark(asked=status.identity)
            return asking(Question(kind="form_input", prompt=last_message, fields=[_ANSWER]))
        if failure := _FAILURES.get(status.state):
            self._settle_on(str(self._artifacts))
            return Outcome(Ending.FAILED, f"{failure} {answer.quote(said)}".rstrip())
        if status.message:
            self._report(status.message)
        return None

    def _report(self, message: Content) -> None:
        """A task that is polled shows the same message again and again."""
        if message.is_ours or not (text := str(message)).strip():
            return
        if (message.id, text) != self._speaking:
            self._say((message.id, text), text)
        self._last_streamed = text

    def _done(self, answer: str) -> Outcome:
        """Without an answer, a report of progress must not pass for one."""
        self._settle_on(answer if answer.strip() else NO_TEXT)
        self._transcript.finish()
        return Outcome(Ending.DONE)

    def _settle_on(self, text: str) -> None:
        if text != self._transcript.last_words:
            self._say(None, text, afresh=True)

    def _say(self, speaker: object, text: str, *, afresh: bool = False) -> None:
        if text:
            if afresh or speaker != self._speaking:
                self._transcript.begin_passage()
            self._speaking = speaker
            self._transcript.say(text)

    def _mark(self, **ids: str | None) -> None:
        if (marked := self._bookmark.model_copy(update=ids)) != self._bookmark or not self._transcript.remote_task_id:
            self._bookmark = marked
            self._transcript.set_remote_task_id(marked.model_dump_json())
