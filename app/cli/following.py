"""Waiting for a run, through its stream of events."""

import json
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from app.cli.client import Client, Json, Refused, path
from app.cli.failure import Exit, Failure
from app.cli.output import say, say_json, say_line

RECONNECTS = 30  # a second apart, which is long enough for a replica to be replaced
SHOWN_CHARACTERS = 200


def see_through(client: Client, run_id: str, *, live: bool, as_json: bool, timeout: int | None = None) -> None:
    """Shows the run's output if `live`, and else only its result. Raises unless the run succeeded."""
    narrator = _Narrator(live=live)
    going_on = f"The run goes on: autonomous runs follow {run_id}"
    try:
        with _deadline(timeout, Failure(Exit.TIMED_OUT, f"Waited {timeout} s. {going_on}")):
            for name, data in _events(client, run_id):
                if live and as_json:
                    say_json({"event": name} | data, indent=None)
                else:
                    narrator.tell(name, data)
    except KeyboardInterrupt:
        raise Failure(Exit.INTERRUPTED, going_on) from None
    finally:
        narrator.end_line()
    run = client.get(path("runs", run_id))
    if as_json and not live:
        say_json(run)
    elif not as_json:
        narrator.conclude(run["response_full"] or "")
    if run["state"] != "success":
        code = Exit.NEEDS_REVIEW if run["state"] == "needs_review" else Exit.NO
        raise Failure(code, f"Run {run_id} ended as {run['state']}. {run['error'] or ''}".strip())


def _events(client: Client, run_id: str) -> Iterator[tuple[str, Json]]:
    """Until the run ends. A stream that breaks is taken up where it stopped."""
    last_id, failures, held = "", 0, True
    while True:
        route, headers = path("runs", run_id, "events"), {"Last-Event-ID": last_id}
        try:
            with client.open("GET", route, None, headers, follow=held) as response:
                for fields in _frames(response):
                    last_id, failures = fields.get("id", last_id), 1
                    yield fields["event"], json.loads(fields["data"])
                    if fields["event"] == "end":
                        return
            if held:
                raise Failure(Exit.UNAVAILABLE, f"{client.server.url} closed the run's stream early.")
        except Failure as failure:
            if held and isinstance(failure, Refused) and failure.status == 429:
                held = False  # too many follow at once, so from now on we poll
            elif failure.code is not Exit.UNAVAILABLE or not 0 < failures <= RECONNECTS:  # 0: it has never answered
                raise
            failures += 1
        time.sleep(1)


def _frames(lines: Iterable[bytes]) -> Iterator[dict[str, str]]:
    """The service writes each field on one line, in ASCII."""
    fields: dict[str, str] = {}
    for line in lines:
        name, _, value = line.decode(errors="replace").rstrip("\r\n").partition(": ")
        fields[name] = value
        if line in (b"\n", b"\r\n"):
            if "event" in fields:
                yield fields
            fields = {}


@contextmanager
def _deadline(seconds: int | None, failure: Failure) -> Iterator[None]:
    def expire(*_: object) -> NoReturn:
        raise failure

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(seconds or 0)
    try:
        yield
    finally:
        signal.alarm(0)


def gist(text: str) -> str:
    return " ".join(text[:SHOWN_CHARACTERS].split()) + "…" * (len(text) > SHOWN_CHARACTERS)


class _Narrator:
    """The agent's words go to standard output, and all else to standard error."""

    def __init__(self, *, live: bool) -> None:
        self._said = ""  # in the latest attempt
        self._live = live
        self._mid_line = False
        self._attempts: set[int] = set()
        self._waiting: str | None = None

    def tell(self, name: str, data: Json) -> None:
        match name:
            case "state":
                self._tell_wait(data)
            case _ if not self._live:
                pass
            case "text" if data["text"]:
                say(data["text"], end="")
                self._said += data["text"]
                self._mid_line = not data["text"].endswith("\n")
            case "attempt" if data["attempt"] not in self._attempts:
                self._attempts.add(data["attempt"])
                self._said = ""
                self._aside(f"Step {data['step'] + 1} ({data['step_name']}), attempt {data['number']}")
            case "tool_start":
                self._aside(f"  -> {data['name']} {gist(data['arguments'])}")
            case "tool_end":
                self._aside(f"  <- {'failed: ' if data['failed'] else ''}{gist(data['output'])}")

    def conclude(self, answer: str) -> None:
        """The live output is a copy that can have gaps, and the run's own answer is whole."""
        if "".join(answer.split()) not in "".join(self._said.split()):
            if self._said:
                self._aside("The whole answer:")
            say(answer.rstrip("\n"))

    def end_line(self) -> None:
        if self._mid_line:
            self._mid_line = False
            say()

    def _tell_wait(self, data: Json) -> None:
        waiting = data["error"] if data["state"] == "queued" else None
        if data["state"] == "waiting_approval":
            waiting = "Waiting for an approval. See `autonomous approvals list`."
        if waiting and waiting != self._waiting:
            self._aside(waiting)
        self._waiting = waiting

    def _aside(self, text: str) -> None:
        self.end_line()
        say_line(text, colour="cyan", aside=True)
