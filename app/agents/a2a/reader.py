"""What an A2A agent's replies mean."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from app.agents.a2a.wire import Content, RemoteTask, TaskStatus, TaskUpdate
from app.agents.interface import NO_ANSWER, Ending, Outcome, outcome_of_question
from app.agents.questions import Answer, FormField, Question
from app.agents.refusals import BUSY, error_in, is_permanent
from app.agents.response import AgentResponse
from app.agents.sse import ServerEvent
from app.agents.text import CUT_MARK, BoundedText
from app.agents.transcript import MAX_TEXT_BYTES, Transcript
from app.kit.ids import digest

MOST_ARTIFACTS = 1000
UNREADABLE = Outcome(Ending.UNKNOWN, "The agent sent a reply that is too large or could not be read.")

_ANSWER_LOST = Outcome(Ending.FAILED, "The agent finished, but a part of its answer was lost, and it kept no copy.")
_ANSWER = FormField(name="answer", label="Answer", required=True)
_DECLINED = "The person who was asked declined to answer."
_FAILURES = {
    "failed": "The agent's task failed.",
    "rejected": "The agent rejected the task.",
    "canceled": "The task was cancelled at the agent.",
    "auth-required": "The agent wants further credentials, which an unattended run cannot give.",
}


def text_of(answer: Answer) -> str:
    return str(answer.values.get(_ANSWER.name)) if answer.approved else _DECLINED


class Artifacts:
    """A task's artifacts as they end up, which together stay within the size of a response."""

    def __init__(self) -> None:
        self.size = 0
        self._texts: dict[str, BoundedText] = {}
        self._left_out = False

    def keep(self, artifact: Content, *, append: bool) -> bool:
        """False if there is no room for it."""
        text, kept = str(artifact), self._texts.get(artifact.id)
        if not text:  # only thinking, or only the sign that there is no more
            return True
        if kept is None and (len(self._texts) >= MOST_ARTIFACTS or self.size >= MAX_TEXT_BYTES):
            self._left_out = True
            return False
        others = self.size - (kept.size if kept else 0)
        if kept is None or (artifact.id and not append):  # one without an id can replace nothing
            kept = self._texts[artifact.id] = BoundedText(0)
        kept.limit = MAX_TEXT_BYTES - others
        kept.append(text)
        self.size = others + kept.size
        return True

    def __str__(self) -> str:
        texts = [text for text in map(str, self._texts.values()) if text.strip()]
        return "\n\n".join(texts) + (CUT_MARK if self._left_out else "")


class TaskReader:
    """Writes progress and artifacts into a transcript as they come.

    The answer is the artifacts as they end up, or without any the agent's last message.
    """

    def __init__(self, transcript: Transcript, start: RemoteTask, answer: Answer | None) -> None:
        self.task_id: str | None = None  # once the agent has spoken of the task
        self.progress: object = None  # changes when the task does
        self._transcript = transcript
        self._start = self._remote = start
        self._declined = answer is not None and not answer.approved
        self._artifacts = Artifacts()
        self._speaking: object = None
        self._last_streamed = ""
        self._polling = self._event_lost = False

    def read_event(self, response: AgentResponse, event: ServerEvent) -> Outcome | None:
        """A stream with a gap in it cannot be trusted for the answer, so it ends there."""
        if event.name == "ping" or not event.data.strip():
            return None
        outcome = UNREADABLE if event.cut or not (reply := event.json()) else self._read(response, reply)
        self._event_lost = outcome == UNREADABLE
        return outcome

    def read_body(self, response: AgentResponse) -> Outcome | None:
        """Takes a reply that is not part of a stream. The agent may have said more since the last one."""
        self._polling, self._last_streamed = True, ""
        return self._read(response, response.body)

    def recall(self, reply: Mapping[str, Any]) -> bool:
        """Takes the artifacts that a task made before it asked. The stream that continues it leaves them out."""
        try:
            self._take_artifacts(TaskUpdate.model_validate(reply.get("result")))
        except ValidationError:
            return False
        return True

    def _read(self, response: AgentResponse, reply: Mapping[str, Any]) -> Outcome | None:
        """Takes one JSON-RPC reply, and gives an outcome if it ends the call."""
        if reply.get("error"):
            return response.reported(error_in(reply), Ending.UNAVAILABLE if self._is_busy(reply) else Ending.FAILED)
        try:
            match reply.get("result"):
                case ({"kind": "message"} as message) | {"message": message}:
                    return self._read_message(Content.model_validate(message))
                case {"statusUpdate": update} | {"artifactUpdate": update} | ({"taskId": _} as update):
                    return self._read_update(response, TaskUpdate.model_validate(update), whole=False)
                case {"task": update} | ({"id": _} as update):
                    return self._read_update(response, TaskUpdate.model_validate(update), whole=True)
        except ValidationError:
            return UNREADABLE
        return None

    def _is_busy(self, reply: Mapping[str, Any]) -> bool:
        """Once there is a task, the agent may have done some work."""
        code = reply["error"].get("code") if isinstance(reply["error"], dict) else None
        return code in BUSY and not self.task_id and not is_permanent(reply)

    def _read_message(self, message: Content) -> Outcome | None:
        if self.task_id:
            self._report_progress(message)
            return None
        self._remember(context_id=message.context_id or self._remote.context_id)
        return self._done(str(message))

    def _read_update(self, response: AgentResponse, update: TaskUpdate, *, whole: bool) -> Outcome | None:
        if not self.task_id:
            self.task_id = update.task_id
            self._remember(task_id=update.task_id, context_id=update.context_id or self._remote.context_id)
        self._take_artifacts(update)
        if update.artifact and self._artifacts.keep(update.artifact, append=bool(update.append)):
            self._say(update.artifact.id, str(update.artifact), afresh=not update.append)
        if self._artifacts.size and not self._remote.has_artifacts:
            self._remember(has_artifacts=True)
        if not (status := update.status):
            return None
        self.progress = (status.identity, self._artifacts.size, update.history and update.history[-1].id)
        if whole and status.identity == self._start.asked:  # the agent has not taken up our answer yet
            return None
        return self._read_status(response, update, status)

    def _take_artifacts(self, update: TaskUpdate) -> None:
        if update.artifacts:  # all that the task has, in place of what we had
            self._artifacts = Artifacts()
            for artifact in update.artifacts:
                self._artifacts.keep(artifact, append=False)

    def _read_status(self, response: AgentResponse, update: TaskUpdate, status: TaskStatus) -> Outcome | None:
        said = str(status.message or "")
        last_message = said if said.strip() else update.last_message or self._last_streamed
        if status.state == "completed":
            if self._polling and not update.artifacts and (self._remote.has_artifacts or self._event_lost):
                return _ANSWER_LOST
            return self._complete(last_message)
        if status.state == "input-required":
            self._remember(asked=status.identity, artifacts_when_asked=digest(str(self._artifacts)))
            return outcome_of_question(Question(kind="form_input", prompt=last_message, fields=[_ANSWER]))
        if failure := _FAILURES.get(status.state):
            if (artifacts := str(self._artifacts)) != self._transcript.last_words:
                self._say(None, artifacts, afresh=True)
            return Outcome(Ending.FAILED, f"{failure} {response.quote(said)}".rstrip())
        if status.message:
            self._report_progress(status.message)
        return None

    def _complete(self, last_message: str) -> Outcome:
        artifacts = str(self._artifacts)
        if not artifacts or digest(artifacts) == self._start.artifacts_when_asked:
            # Artifacts from before a question do not say what the agent did after it.
            parts = [artifacts, last_message] if last_message or not self._declined else []
            return self._done("\n\n".join(filter(None, parts)))
        if last_message not in artifacts and last_message != self._last_streamed:
            self._say(None, last_message, afresh=True)  # it becomes an event
        return self._done(artifacts)

    def _done(self, answer: str) -> Outcome:
        if not answer.strip():
            return NO_ANSWER
        self._transcript.finish(answer)
        return Outcome(Ending.DONE)

    def _report_progress(self, message: Content) -> None:
        """A task that is polled shows the same message again and again."""
        if message.is_ours or not (text := str(message)).strip():
            return
        if (message.id, text) != self._speaking:
            self._say((message.id, text), text)
        self._last_streamed = text

    def _say(self, speaker: object, text: str, *, afresh: bool = False) -> None:
        if text:
            if afresh or speaker != self._speaking:
                self._transcript.begin_passage()
            self._speaking = speaker
            self._transcript.say(text)

    def _remember(self, **fields: object) -> None:
        self._remote = self._remote.model_copy(update=fields)
        self._transcript.set_remote_task_id(self._remote.model_dump_json())
