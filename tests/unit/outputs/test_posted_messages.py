import pytest

from app.outputs.webex.threads import MOST_THREADS, posted_messages


def result(text, tool="post_message", name="tool_notification_end"):
    return {"artifact": {"name": name, "parts": [{"text": text}], "metadata": {"tool_name": tool}}}


@pytest.mark.parametrize("tool", ["post_message", "webex_post_message", "sendWebexMessage", "webex-messages-create"])
def test_a_tool_that_posts_starts_a_thread(tool):
    assert posted_messages([result("Sent (messageId=bS0x/+=, roomId=cg_-).", tool)]) == {"bS0x/+=": "cg_-"}


@pytest.mark.parametrize("tool", ["list_messages_in_room", "webex_list_thread_messages", "get_message", "fetch_url"])
def test_a_tool_that_only_reads_starts_none(tool):
    assert posted_messages([result("messageId=m1 roomId=r1", tool)]) == {}


def test_only_results_count():
    assert posted_messages([result("messageId=m1", name="tool_notification_start")]) == {}


def test_a_room_is_the_first_named_after_the_message_and_the_first_sighting_wins():
    events = [result("roomId=r0 messageId=m1 roomId=r1 messageId=m2"), result("messageId=m1 roomId=r2")]
    assert posted_messages(events) == {"m1": "r1", "m2": None}


def test_a_run_starts_a_bounded_number_of_threads():
    events = [result(f"messageId=m{number}") for number in range(MOST_THREADS + 1)]
    assert len(posted_messages(events)) == MOST_THREADS
