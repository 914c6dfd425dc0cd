import bson
from hypothesis import given, settings
from hypothesis import strategies as st

from app.agents.stored_events import EVENTS_LEFT_OUT, final_event
from app.agents.text import CUT_MARK
from app.agents.transcript import MAX_EVENTS, MAX_EVENTS_BYTES, MAX_PART_BYTES, MAX_TEXT_BYTES, Transcript


def texts(transcript):
    return [part["text"] for event in transcript.events for part in event["artifact"]["parts"]]


def says_it_is_cut(transcript):
    return any(text.endswith((CUT_MARK, EVENTS_LEFT_OUT)) for text in [transcript.text, *texts(transcript)])


def narrated():
    transcript = Transcript()
    transcript.say("Let me ")
    transcript.say("look.")
    transcript.start_tool("c1", "search", {})
    return transcript


def test_events_have_the_shapes_that_caipe_stores():
    transcript = Transcript()
    transcript.start_tool("c1", "search", {"q": "é"})
    transcript.end_tool("c1", "ERROR: no", failed=True)
    transcript.end_tool("unmatched", "")

    events = [*transcript.events, final_event("Fine.")]

    source = {"source": "dynamic_agents"}
    assert {event["kind"] for event in events} == {"artifact-update"}
    assert [event["artifact"] for event in events] == [
        {
            "artifactId": "c1",
            "name": "tool_notification_start",
            "description": "Tool call started: search",
            "parts": [{"kind": "text", "text": '{\n  "q": "é"\n}'}],
            "metadata": {"tool_call_id": "c1", "tool_name": "search", **source},
        },
        {
            "artifactId": "c1",
            "name": "tool_notification_end",
            "description": "Tool call completed: search",
            "parts": [{"kind": "text", "text": "ERROR: no"}],
            "metadata": {"tool_call_id": "c1", "tool_name": "search", "error": True, **source},
        },
        {
            "artifactId": "unmatched",
            "name": "tool_notification_end",
            "description": "Tool call completed: ",
            "parts": [],
            "metadata": {"tool_call_id": "unmatched", "tool_name": "", "error": False, **source},
        },
        {
            "artifactId": "final_result",
            "name": "final_result",
            "parts": [{"kind": "text", "text": "Fine."}],
            "metadata": source,
        },
    ]
    assert not says_it_is_cut(transcript)


def test_the_response_is_the_final_answer_and_narration_is_an_event():
    transcript = narrated()
    transcript.say("Found it.")
    transcript.finish()
    assert transcript.text == "Found it."
    assert texts(transcript) == ["Let me look.", "{}"]
    assert transcript.events[0]["artifact"]["name"] == "streaming_result"


def test_an_unfinished_call_keeps_the_text_so_far():
    transcript = narrated()
    transcript.say("Found")
    assert transcript.text == "Let me look.\n\nFound"


def test_a_call_without_an_answer_keeps_its_narration():
    transcript = narrated()
    transcript.say("\n")
    transcript.finish()
    assert transcript.text.strip() == "Let me look."


def test_blank_text_is_no_text():
    transcript = Transcript()
    transcript.say(" \n")
    assert transcript.text == ""


def test_sub_agents_that_speak_at_once_get_a_passage_each_and_no_part_in_the_response():
    transcript = Transcript()
    for sub_agent, fragment in [("a", "One "), ("b", "Two "), ("a", "pod."), ("b", "nodes.")]:
        transcript.sub_agent_says(sub_agent, fragment)
    assert texts(transcript) == ["One pod.", "Two nodes."]
    assert transcript.text == ""


def test_long_text_is_cut_between_characters_and_marked():
    transcript = Transcript()
    for _ in range(300):
        transcript.say("€" * 1000)
    assert transcript.text == "€" * (MAX_TEXT_BYTES // 3) + CUT_MARK
    assert says_it_is_cut(transcript)


def test_text_that_just_fits_is_whole():
    transcript = Transcript()
    transcript.say("x" * MAX_TEXT_BYTES)
    assert transcript.text == "x" * MAX_TEXT_BYTES
    assert not says_it_is_cut(transcript)


def test_the_answer_survives_any_amount_of_narration_and_events():
    transcript = Transcript()
    for number in range(50):
        transcript.say("x" * 100_000)
        transcript.start_tool(str(number), "search", {})
    transcript.say("The answer.")
    transcript.finish()
    assert transcript.text == "The answer."
    assert says_it_is_cut(transcript)


def test_too_many_events_end_with_a_note():
    transcript = Transcript()
    for number in range(2 * MAX_EVENTS):
        transcript.start_tool(str(number), "t", {})
    assert len(transcript.events) == MAX_EVENTS
    assert texts(transcript)[-1] == EVENTS_LEFT_OUT


def test_events_stay_within_their_size_whatever_is_large():
    huge = "x" * 100_000
    transcript = Transcript()
    for number in range(100):
        transcript.sub_agent_says(f"{number}{huge}", "a")
    for number in range(100):
        transcript.sub_agent_says(f"{number}{huge}", huge)
        transcript.end_tool(huge, huge)
    transcript.start_tool(huge, huge, {huge: huge})
    assert len(bson.encode({"events": transcript.events})) < MAX_EVENTS_BYTES + 2 * MAX_PART_BYTES
    assert texts(transcript)[0].endswith(CUT_MARK)


def test_deeply_nested_arguments_are_cut():
    arguments = []
    for _ in range(5000):
        arguments = [arguments]
    transcript = Transcript()
    transcript.start_tool("c1", "t", arguments)
    assert texts(transcript)[0].endswith(CUT_MARK)


def test_a_surrogate_pair_split_over_fragments_is_joined_and_a_lone_half_replaced():
    transcript = Transcript()
    for fragment in ["a\ud83d", "\ude00b", "\ud83dc\r\n"]:
        transcript.say(fragment)
    assert transcript.text == "a😀b\ufffdc\r\n"


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.text(st.sampled_from("a\x00\ud83d\ude00\ufeff😀"), max_size=250), max_size=4))
def test_whatever_an_agent_says_can_be_stored(fragments):
    transcript = Transcript()
    for text in fragments:
        transcript.start_tool(text, text, {text: text})
        transcript.sub_agent_says(text, text)
        transcript.end_tool(text, text)
        transcript.say(text)
    document = {"events": [*transcript.events, final_event(transcript.text)]}
    assert bson.decode(bson.encode(document)) == document


def test_those_who_watch_are_told_of_a_cut_and_still_get_the_answer():
    transcript, seen = Transcript(), []
    for fragment in ("x" * (MAX_TEXT_BYTES - 1), "yy", "zz"):
        transcript.say(fragment)
        seen += transcript.take_pieces()
    transcript.start_tool("c1", "check", {})
    transcript.say("Do not deploy.")
    transcript.finish()
    words = "".join(piece.text for piece in [*seen, *transcript.take_pieces()] if piece.kind == "text")
    assert words.lstrip("x") == f"yy{CUT_MARK}\n\nDo not deploy."


def test_a_warning_is_live_output_that_survives_a_lost_worker_and_is_no_part_of_the_answer():
    transcript, recovered = Transcript(), Transcript()
    transcript.say("All ")
    transcript.warn("The MCP server is down.")
    transcript.say("good.")
    pieces = transcript.take_pieces()
    assert [piece.kind for piece in pieces] == ["text", "warning", "text"]
    for piece in pieces:
        recovered.replay(piece)
    assert (recovered.text, texts(recovered)) == ("All good.", ["The MCP server is down."])
