import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.agents.sse import MAX_EVENT_BYTES, EventParser, ServerEvent


def parse(*chunks):
    parser = EventParser()
    return [event for chunk in chunks for event in parser.feed(chunk)]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@settings(derandomize=True, deadline=None, max_examples=50)
@given(cuts=st.sets(st.integers(1, 70)))
def test_events_do_not_depend_on_line_endings_or_on_where_chunks_end(newline, cuts):
    stream = ": ping\n\nevent: a\ndata: é\u2028\x85\ndata:two\n\n\nid: 1\nevent:b\n\ndata: unended\n"
    wire = stream.replace("\n", newline).encode()
    edges = [0, *sorted(cuts), None]
    chunks = [wire[edges[index] : end] for index, end in enumerate(edges[1:])]
    assert parse(*chunks) == [ServerEvent("a", "é\u2028\x85\ntwo"), ServerEvent("b", "")]


def test_an_oversized_event_is_cut_and_the_next_is_whole():
    large, following = parse(b"event: a\ndata: ", b"x" * MAX_EVENT_BYTES, b"xx", b"\n\nevent: b\ndata: 1\n\n")
    assert (large.name, large.cut) == ("a", True)
    assert len(large.data) < MAX_EVENT_BYTES
    assert following == ServerEvent("b", "1")


def test_a_byte_order_mark_costs_no_event():
    assert parse(b"\xef\xbb", b"\xbfevent: a\ndata: 1\n\n") == [ServerEvent("a", "1")]
