"""What an A2A agent's replies mean. The models take both versions of the protocol, and only the fields we need."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

from pydantic import AfterValidator, AliasChoices, AliasPath, BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from app.agents.answers import Answer, error_in
from app.agents.interface import Ending, Outcome, asking
from app.agents.questions import FormField, Question, Reply
from app.agents.text import BoundedText
from app.agents.transcript import MAX_TEXT_BYTES, Transcript

MOST_ARTIFACTS = 100

_ANSWER = FormField(name="answer", label="Answer", required=True)
_DECLINED = "The person who was asked declined to answer."
_FAILURES = {
    "failed": "The agent's task failed.",
    "rejected": "The agent rejected the task.",
    "canceled": "The task was cancelled at the agent.",
    "auth-required": "The agent wants further credentials, which an unattended run cannot give.",
}

_Id = Annotated[str, Field(max_length=1000)]


class Bookmark(BaseModel):
    """The agent chooses these ids, so they are kept with the run."""

    context_id: str | None = None
    task_id: str | None = None
    asked: str | None = None  # identifies the status that held a question


def text_of(reply: Reply) -> str:
    return str(reply.values.get(_ANSWER.name)) if reply.approved else _DECLINED


class _Wire(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, defer_build=True)


class _Part(_Wire):
    text: str | None = None
    data: Any = None
    filename: str | None = Field(None, validation_alias=AliasChoices("filename", AliasPath("file", "name")))
    url: str | None = Field(None, validation_alias=AliasChoices("url", AliasPath("file", "uri")))

    def __str__(self) -> str:
        """A file is only named. Nothing is fetched from an address that an agent gives."""
        if self.text is not None:
            return self.text
        if self.data is not None:
            return json.dumps(self.data, ensure_ascii=False)
        return f"[File: {' '.join(filter(None, [self.filename, self.url])) or 'unnamed'}]"


class _Content(_Wire):
    """A message or an artifact."""

    id: _Id = Field("", validation_alias=AliasChoices("artifactId", "messageId"))
    context_id: _Id | None = None
    parts: list[_Part] = []

    def __str__(self) -> str:
        words = all(part.text is not None for part in self.parts)  # a stream's chunks pile up as parts
        return ("" if words else "\n").join(map(str, self.parts))


class _Status(_Wire):
    state: Annotated[str, AfterValidator(lambda name: name.removeprefix("TASK_STATE_").lower().replace("_", "-"))] = ""
    message: _Content | None = None
    timestamp: _Id | None = None

    @property
    def identity(self) -> str:
        return f"{self.state} {self.timestamp} {self.message.id if self.message else ''}"


class _News(_Wire):
    """A whole task, or an update of its status or of one artifact."""

    task_id: _Id = Field(validation_alias=AliasChoices("taskId", "id"))
    context_id: _Id | None = None
    status: _Status | None = None
    artifacts: list[_Content] = []
    artifact: _Content | None = None
    append: bool | None = None


class TaskReader:
    """Writes progress and artifacts into a transcript as they come. The artifacts, as they end up, are the answer."""

    def __init__(self, transcript: Transcript, answered: str | None) -> None:
        self.task_id: str | None = None
        self.progress: object = None  # changes when the task does
        self._transcript = transcript
        self._answered = answered
        self._bookmark = Bookmark()
        self._artifacts: dict[str, BoundedText] = {}
        self._speaking: object = None

    def read(self, answer: Answer, reply: Mapping[str, Any]) -> Outcome | None:
        """Takes one JSON-RPC reply, and gives an outcome if it ends the turn."""
        if reply.get("error"):
            return answer.reported(error_in(reply))
        try:
            match reply.get("result"):
                case ({"kind": "message"} as message) | {"message": message}:
                    return self._read_message(_Content.model_validate(message))
                case {"statusUpdate": news} | {"artifactUpdate": news} | ({"taskId": _} as news):
                    return self._read_news(answer, _News.model_validate(news), whole=False)
                case {"task": news} | ({"id": _} as news):
                    return self._read_news(answer, _News.model_validate(news), whole=True)
        except ValidationError:
            self._transcript.note_omission()
        return None

    def recall(self, reply: Mapping[str, Any]) -> None:
        """Takes the artifacts of a task as it stood when it asked, which the stream that continues it leaves out."""
        with suppress(ValidationError):
            for artifact in _News.model_validate(reply.get("result")).artifacts:
                self._keep(artifact, append=False)

    def _read_message(self, message: _Content) -> Outcome | None:
        if self.task_id:
            self._say(message.id, str(message))
            return None
        self._mark(context_id=message.context_id)
        return self._done(str(message))

    def _read_news(self, answer: Answer, news: _News, *, whole: bool) -> Outcome | None:
        self.task_id = news.task_id
        self._mark(task_id=news.task_id, context_id=news.context_id or self._bookmark.context_id)
        for artifact in news.artifacts:
            self._keep(artifact, append=False)
        if news.artifact and self._keep(news.artifact, append=bool(news.append)):
            self._say(news.artifact.id, str(news.artifact), afresh=not news.append)
        if not (status := news.status):
            return None
        self.progress = (status.identity, self._size)
        if whole and status.identity == self._answered:  # the agent has not taken up our answer yet
            return None
        return self._read_status(answer, status)

    def _read_status(self, answer: Answer, status: _Status) -> Outcome | None:
        said, made = str(status.message or ""), "\n\n".join(map(str, self._artifacts.values()))
        if status.state == "completed":
            return self._done(made or said)
        if status.state == "input-required":
            self._mark(asked=status.identity)
            return asking(Question(kind="form_input", prompt=said, fields=[_ANSWER]))
        if failure := _FAILURES.get(status.state):
            self._settle_on(made)
            return Outcome(Ending.FAILED, f"{failure} {answer.quote(said)}".rstrip())
        if status.message and self._speaking != status.message.id:
            self._say(status.message.id, said)
        return None

    def _done(self, answer: str) -> Outcome:
        self._settle_on(answer)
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

    @property
    def _size(self) -> int:
        return sum(text.size for text in self._artifacts.values())

    def _keep(self, artifact: _Content, *, append: bool) -> bool:
        """All of them together stay within the size of a response."""
        kept = self._artifacts.get(artifact.id)
        if kept is None and len(self._artifacts) >= MOST_ARTIFACTS:
            self._transcript.note_omission()
            return False
        room = MAX_TEXT_BYTES - self._size + (kept.size if kept else 0)
        if kept is None or not append:
            kept = self._artifacts[artifact.id] = BoundedText(room)
        kept.limit = room
        kept.append(str(artifact))
        return True

    def _mark(self, **ids: str | None) -> None:
        if (marked := self._bookmark.model_copy(update=ids)) != self._bookmark:
            self._bookmark = marked
            self._transcript.set_bookmark(marked.model_dump_json())
