"""Waiting for a run, through its stream of events."""

import json
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated, NoReturn

import typer

from app.cli.client import ApiError, Client, Json, path
from app.cli.invocation import Invocation
from app.cli.output import Exit, Failure, listed, say, say_json, say_line

RECONNECTS = 30  # a second apart, which is long enough for a replica to be replaced
SHOWN_CHARACTERS = 200

Wait = Annotated[bool, typer.Option("--wait", help="Wait for the run, and print its answer.")]
Follow = Annotated[bool, typer.Option("--follow", help="Wait for the run, and show its output as it comes.")]
Timeout = Annotated[int | None, typer.Option(min=1, max=10**8, help="Stop waiting after so many seconds.")]


def report_queued(
    cli: Invocation, reply: Json, sentence: str, run_id: str, *, wait: bool, follow: bool, timeout: int | None
) -> None:
    """Reports the reply that queued a run, unless the user asked to wait for the run."""
    if not (wait or follow or timeout):
        return cli.report(reply, sentence)
    say_line(sentence, colour="cyan", stderr=True)
    return wait_for_run(cli, run_id, live=follow, timeout=timeout)


def wait_for_run(cli: Invocation, run_id: str, *, live: bool, timeout: int | None) -> None:
    """Shows the run's output if `live`, and else only its result. Raises unless the run succeeded."""
    printer = _EventPrinter(partial(cli.api.get, path("runs", run_id)), live=live)
    going_on = f"The run goes on: autonomous runs follow {run_id}"
    try:
        with _deadline(timeout, Failure(Exit.TIMED_OUT, f"Waited {timeout} s. {going_on}")):
            for name, data in _events(cli.api, run_id):
                if live and cli.as_json:
                    say_json({"event": name} | data, indent=None)
                else:
                    printer.show(name, data)
    except KeyboardInterrupt:
        raise Failure(Exit.INTERRUPTED, going_on) from None
    finally:
        printer.end_line()
    run = cli.api.get(path("runs", run_id))
    if cli.as_json and not live:
        say_json(run)
    elif not cli.as_json:
        printer.show_skipped(run["steps"])
        printer.show_answer(run["response_full"] or "")
    if run["state"] != "success":
        code = Exit.NEEDS_REVIEW if run["state"] == "needs_review" else Exit.NO
        raise Failure(
            code, f"Run {run_id} ended as {run['state']}. {run['error'] or ''}".strip(), *unknown_write_words(run)
        )


def unknown_write_words(run: Json) -> list[str]:
    """The call that a person must check, and how to say what they found."""
    write = run.get("unknown_write")
    if not write or write["outcome"] or run["status"] != "failed":
        return []
    resume = f"autonomous runs resume {run['run_id']} --if-attempts {len(run['attempts'])} --outcome"
    return [
        f"The call: {write['tool']} {write['arguments']}",
        f"If it took effect: {resume} happened",
        f"If not, to make it again: {resume} did_not_happen",
    ]


def _events(client: Client, run_id: str) -> Iterator[tuple[str, Json]]:
    """Until the run ends. A stream that breaks is resumed where it stopped."""
    last_id, failures, streaming = "", 0, True
    while True:
        route, headers = path("runs", run_id, "events"), {"Last-Event-ID": last_id}
        try:
            with client.open("GET", route, None, headers, follow=streaming) as response:
                for fields in _frames(response):
                    last_id, failures = fields.get("id", last_id), 1
                    yield fields["event"], json.loads(fields["data"])
                    if fields["event"] == "end":
                        return
            if streaming:
                raise Failure(Exit.UNAVAILABLE, f"{client.url} closed the run's stream early.")
        except Failure as failure:
            if streaming and isinstance(failure, ApiError) and failure.status == 429:
                streaming = False  # too many follow at once, so from now on we poll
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


def item_state_words(states: Json) -> str:
    return listed(f"{count} {state}" for state, count in states.items())


def excerpt(text: str) -> str:
    return " ".join(text[:SHOWN_CHARACTERS].split()) + "…" * (len(text) > SHOWN_CHARACTERS)


def _approval_words(run: Json) -> list[str]:
    """A call's arguments are shown whole, since the next line says how to approve them."""
    if not (pending := [each for each in run["approvals"] if each["status"] == "pending"]):
        return []
    approval = pending[-1]
    if approval["kind"] != "tool_approval":
        return [f"Waiting for an approval. See `autonomous approvals show {approval['id']}`."]
    calls = (f"  {tool['name']} {tool['arguments']}" for tool in approval["question"]["tools"])
    return ["Waiting for an approval of:", *calls, f"Run `autonomous approvals approve {approval['id']}`, or `reject`."]


class _EventPrinter:
    """The agent's words go to standard output, and all else to standard error."""

    def __init__(self, read_run: Callable[[], Json], *, live: bool) -> None:
        self._read_run = read_run
        self._printed = ""  # in the latest attempt
        self._live = live
        self._mid_line = False
        self._attempts: set[int] = set()
        self._waiting: list[str] = []
        self._next_step = 0
        self._in_tool_step = False

    def show(self, name: str, data: Json) -> None:
        match name:
            case "state":
                self._show_wait(data)
            case "warning":
                self._note(f"Warning: {data['message']}")
            case _ if not self._live:
                pass
            case "text" if data["text"]:
                say(data["text"], end="")
                self._printed += data["text"]
                self._mid_line = not data["text"].endswith("\n")
            case "attempt" if data["attempt"] not in self._attempts:
                self._show_attempt(data)
            case "items":
                self._note(f"  Items: {item_state_words(data['states'])}")
            case "tool_start":
                self._note(f"  -> {data['name']} {excerpt(data['arguments'])}")
            case "tool_end" if self._in_tool_step and not data["failed"]:
                pass  # its result comes next, whole, as the step's text
            case "tool_end":
                state = f" {data.get('state', 'failed').replace('_', ' ')}" if data["failed"] else ""
                self._note(f"  <- {data['name']}{state}: {excerpt(data['output'])}")

    def show_skipped(self, steps: list[Json]) -> None:
        """Those since the last attempt. A skipped step has none, and so no event."""
        for number, step in enumerate(steps[self._next_step :], self._next_step + 1):
            if self._live and step["skip_reason"]:
                self._note(f"Step {number} ({step['name']}), skipped: {step['skip_reason']}")

    def show_answer(self, answer: str) -> None:
        """The live output is a copy that can have gaps, and the run's own answer is whole."""
        if "".join(answer.split()) not in "".join(self._printed.split()):
            if self._printed:
                self._note("The whole answer:")
            say(answer.rstrip("\n"))

    def end_line(self) -> None:
        if self._mid_line:
            self._mid_line = False
            say()

    def _show_attempt(self, data: Json) -> None:
        steps = self._read_run()["steps"]
        self.show_skipped(steps[: data["step"]])
        self._in_tool_step = any(each.get("tool") for each in steps[data["step"] :][:1])
        self._next_step = data["step"] + 1
        self._attempts.add(data["attempt"])
        self._printed = ""
        self._note(f"Step {data['step'] + 1} ({data['step_name']}), attempt {data['number']}")

    def _show_wait(self, data: Json) -> None:
        waiting = [data["error"]] if data["state"] == "queued" and data["error"] else []
        if data["state"] == "waiting_approval":
            waiting = _approval_words(self._read_run())
        if waiting != self._waiting:
            for line in waiting:
                self._note(line)
        self._waiting = waiting

    def _note(self, text: str) -> None:
        self.end_line()
        say_line(text, colour="cyan", stderr=True)
