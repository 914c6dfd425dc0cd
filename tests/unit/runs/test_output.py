from app.agents.text import CUT_MARK
from app.agents.transcript import MAX_TEXT_BYTES, Transcript
from app.definitions.tasks.models import Task
from app.kit.clock import now
from app.runs.drafts import draft
from app.runs.machine.lifecycle import finish, with_attempt
from app.runs.models import State
from app.runs.output import EARLIER_RESPONSES_BYTES, last_words, with_output
from tests.support.users import task_body


def test_earlier_responses_stay_whole_until_there_is_no_room_and_then_the_oldest_say_that_they_are_cut():
    run, fit = draft(Task(id="loud", **task_body()), "manual"), EARLIER_RESPONSES_BYTES // MAX_TEXT_BYTES
    said = [letter * MAX_TEXT_BYTES for letter in "abcdefghijklmnop"[: fit + 3]]
    for text in said:
        transcript = Transcript()
        transcript.say(text)
        run = finish(
            with_output(with_attempt(run, now()), transcript, 0, answered=False), State.FAILED, None, "", now()
        )

    kept = [last_words(run, run.calls, index) for index in range(len(said))]
    assert kept == ["a" * 500 + CUT_MARK, "b" * 500 + CUT_MARK, *said[2:]]
    assert [each.cut for each in run.earlier_responses] == [True, True, *[False] * fit]
