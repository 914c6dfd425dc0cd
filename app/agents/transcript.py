"""What an agent said and did in one call, whichever protocol it spoke."""

import json
from typing import Any

import bson

from app.agents.stored_events import NARRATION, PROSE, WARNING, Piece, RunEvent, omission_event, piece_of
from app.agents.text import CUT_MARK, BoundedText, shorten

MAX_TEXT_BYTES = 512 * 1024
MAX_EVENTS = 1000
MAX_EVENTS_BYTES = 512 * 1024  # the event that reaches this is still kept
MAX_PART_BYTES = 32 * 1024
MAX_NAME_BYTES = 200

NO_TEXT = "(dynamic agent returned no text content)"  # CAIPE's response for a call that only used tools


class Transcript:
    """Collects a call within fixed limits. It can be read at any time, and what it gives can always be stored.

    The answer is what the main agent says after the last tool call starts. What it says earlier is narration, which
    is kept among the events, as is whatever sub-agents say.
    """

    def __init__(self) -> None:
        self.tool_successes = self.tool_failures = self.warnings = 0
        self._everything_said = BoundedText(MAX_TEXT_BYTES)
        self._since_last_tool = BoundedText(MAX_TEXT_BYTES)  # its own limit, so narration cannot crowd out the answer
        self._after_tool = False
        self._finished = False
        self._events: list[RunEvent] = []
        self._events_size = 0
        self._events_left_out = False
        self._tool_names: dict[str, str] = {}
        self._sub_agent_passages: dict[str, BoundedText] = {}
        self._pieces: list[BoundedText | Piece] = []
        self.remote_task_id: str | None = None

    @property
    def text(self) -> str:
        """The answer of a finished call; without one, all that the main agent has said. Empty if that is blank."""
        answered = self._finished and str(self._since_last_tool).strip()
        text = str(self._since_last_tool if answered else self._everything_said)
        return text if text.strip() else ""

    @property
    def last_words(self) -> str:
        """What the main agent has said since the last tool call, which is not among the events."""
        return str(self._since_last_tool) if self.text else ""

    @property
    def events(self) -> list[dict[str, Any]]:
        """The run's events in order of arrival, without the final entry."""
        return [event.stored() for event in self._events] + ([omission_event()] if self._events_left_out else [])

    def take_pieces(self) -> list[Piece]:
        """The live output since this was last called."""
        pieces, self._pieces = self._pieces, []
        return [each if isinstance(each, Piece) else Piece("text", str(each)) for each in pieces]

    def set_remote_task_id(self, remote_task_id: str) -> None:
        """Records how to find this call at the agent again, from any worker. Only the client reads the value."""
        if remote_task_id != self.remote_task_id:
            self._pieces.append(Piece("remote_task_id", remote_task_id))
        self.remote_task_id = remote_task_id

    def replay(self, piece: Piece) -> None:
        match piece.kind:
            case "text":
                self.say(piece.text)
            case "tool_start":
                self._start_tool(piece.call_id, piece.name, BoundedText(MAX_PART_BYTES, piece.text))
            case "tool_end":
                self.end_tool(piece.call_id, piece.text, failed=piece.failed, state=piece.state)
            case "warning":
                self.warn(piece.text)
            case "remote_task_id":
                self.set_remote_task_id(piece.text)

    def say(self, fragment: str) -> None:
        if not fragment:
            return
        was_cut = self._everything_said.cut
        if self._after_tool and self._everything_said.size and not self._since_last_tool.size:
            self._everything_said.append("\n\n")  # a tool call came between
        self._everything_said.append(fragment)
        self._since_last_tool.append(fragment)
        if not was_cut:
            self._publish(fragment)

    def _publish(self, fragment: str) -> None:
        if not (self._pieces and isinstance(passage := self._pieces[-1], BoundedText)):
            self._pieces.append(passage := BoundedText(MAX_TEXT_BYTES))
        passage.append(fragment)
        if self._everything_said.cut:  # nothing more will be published
            passage.append(CUT_MARK)

    def begin_passage(self) -> None:
        """What has been said so far was narration, though no tool call follows it."""
        if self._since_last_tool.size:
            self.say("\n\n")
            self._end_passage()
            self._after_tool = False

    def sub_agent_says(self, sub_agent: str, fragment: str) -> None:
        """Sub-agents speak at once, so each has a passage of its own, which grows until the next tool call."""
        sub_agent = shorten(sub_agent, MAX_NAME_BYTES)
        passage = self._sub_agent_passages.get(sub_agent)
        if passage is None:
            passage = BoundedText(MAX_PART_BYTES, fragment)
            if self._keep_prose("Sub-agent text", passage, sub_agent=sub_agent):
                self._sub_agent_passages[sub_agent] = passage
        elif self._events_size < MAX_EVENTS_BYTES:
            before = passage.size
            passage.append(fragment)
            self._events_size += passage.size - before
        else:
            self.note_omission()

    def start_tool(self, call_id: str, name: str, arguments: object) -> None:
        self._start_tool(call_id, name, _indented_json(arguments))

    def _start_tool(self, call_id: str, name: str, part: BoundedText) -> None:
        self._end_passage()
        self._after_tool = True
        self._sub_agent_passages.clear()

        call_id, name = shorten(call_id, MAX_NAME_BYTES), shorten(name, MAX_NAME_BYTES)
        metadata: dict[str, object] = {"tool_call_id": call_id, "tool_name": name}
        if self._keep(RunEvent(call_id, "tool_notification_start", f"Tool call started: {name}", part, metadata)):
            self._tool_names[call_id] = name

    def recall_tool(self, call_id: str, name: str) -> None:
        """Names a tool call that began before the agent asked a question, and has yet to end."""
        self._tool_names[call_id] = name

    def end_tool(self, call_id: str, output: str, *, failed: bool = False, state: str = "") -> None:
        self.tool_successes += not failed
        self.tool_failures += failed
        call_id = shorten(call_id, MAX_NAME_BYTES)
        name = self._tool_names.get(call_id, "")
        metadata: dict[str, object] = {"tool_call_id": call_id, "tool_name": name, "error": failed}
        metadata |= {"state": state} if state else {}
        part = BoundedText(MAX_PART_BYTES, output)
        self._keep(RunEvent(call_id, "tool_notification_end", f"Tool call completed: {name}", part, metadata))

    def warn(self, message: str) -> None:
        """The agent goes on without something, such as a tool server that is down."""
        self.warnings += 1
        self._keep_prose(WARNING, BoundedText(MAX_PART_BYTES, message))

    def note_omission(self) -> None:
        """Something that the agent sent is not among the events."""
        self._events_left_out = True

    def finish(self, answer: str = "") -> None:
        """The agent has finished. Its last words are its answer, unless `answer` replaces them."""
        if answer.strip() and answer != self.last_words:
            self.begin_passage()
            self.say(answer)
        self._finished = True
        if self._everything_said.cut and self.text != str(self._everything_said):  # the live output lacks the answer
            self._pieces.append(Piece("text", f"\n\n{self.text}"))

    def _end_passage(self) -> None:
        if (narration := str(self._since_last_tool)).strip():
            self._keep_prose(NARRATION, BoundedText(MAX_PART_BYTES, narration))
        self._since_last_tool = BoundedText(MAX_TEXT_BYTES)

    def _keep_prose(self, description: str, passage: BoundedText, **metadata: object) -> bool:
        return self._keep(RunEvent(f"text-{len(self._events)}", PROSE, description, passage, metadata))

    def _keep(self, event: RunEvent) -> bool:
        # The last place is for the entry that says that events were left out.
        if len(self._events) >= MAX_EVENTS - 1 or self._events_size >= MAX_EVENTS_BYTES:
            self.note_omission()
            return False
        self._events.append(event)
        self._events_size += len(bson.encode(stored := event.stored()))
        if (piece := piece_of(stored)) and piece.kind != "text":  # text was published as it came
            self._pieces.append(piece)
        return True


def _indented_json(value: object) -> BoundedText:
    """Encoded piece by piece, because indentation makes a deeply nested value many times larger."""
    text = BoundedText(MAX_PART_BYTES)
    for piece in json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(value):
        text.append(piece)
        if text.cut:
            break
    return text
